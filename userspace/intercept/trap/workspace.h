// What the view needs of a thread and a trapped one may lack: a large stack, thread-local variables, and mutexes. A
// thread borrows a workspace for one call.
#pragma once

#include "intercept/trap/machine.h"
#include "intercept/trap/mutex.h"

namespace sea::trap {

class Workspace {
 public:
  // Comes first. `reach` is how far from the thread pointer libc keeps errno, or this library a variable. False if
  // one of Sea's thread-local variables does not start as zero, since nothing here would give it its value.
  static bool set_up(size_t reach);

  // Null if there is no memory. `room` is for what the call puts on the stack beyond the usual.
  static Workspace* take(size_t room = 0);
  void release() { is_taken_.store(false, std::memory_order_release); }  // pairs with take()
  // Releases those that a child of vfork was using as it started its program.
  static void release_for(long child);

  // Runs `work` in this workspace. Signals are blocked, as they must be on entry, except while it waits in a system
  // call. The program's handlers then find its own stack and thread pointer, and this mask.
  void run(uint64_t signal_mask, FunctionRef<void()> work);

  // The one in which this thread is running, if any. Only for a thread whose thread pointer is glibc's or Sea's.
  static Workspace* current();
  // Makes the view's system calls, as sys::interposer.
  static long system_call(long number, long a, long b, long c, long d, long e, long f);
  // Makes a call that may wait, and lets the program's handlers run meanwhile.
  long call_as_program(long number, const Words& word);

  [[nodiscard]] char* stack_top() const { return stack_top_; }
  // The far end of the stack, for a child of vfork while its parent waits at the near end.
  [[nodiscard]] stack_t spare_stack() const;
  HeldMutexes& mutexes() { return mutexes_; }

 private:
  static Workspace* make(size_t stack_bytes);
  long call(long number, const Words& word);

  std::atomic<bool> is_taken_{true};
  std::atomic<long> starting_process_{0};  // the one that is in execve from here
  Workspace* next_ = nullptr;
  char* stack_top_ = nullptr;
  size_t stack_bytes_ = 0;
  char* thread_pointer_ = nullptr;
  HeldMutexes mutexes_;

  // Of the call in hand.
  bool holds_signals_ = false;
  uint64_t programs_mask_ = 0;
  char* programs_stack_ = nullptr;
  char* programs_thread_pointer_ = nullptr;
};

}  // namespace sea::trap
