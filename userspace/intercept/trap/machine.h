// All that the trap needs of a processor: how calls are caught, registers, signal frames, and the few routines that
// must be in assembly. The folders x86_64 and aarch64 define it.
#pragma once

#include <ucontext.h>

#include <span>

#include "intercept/common/words.h"
#include "support/function_ref.h"
#include "support/sys.h"

#ifdef __x86_64__
#include "intercept/trap/x86_64/processor.h"
#else
#include "intercept/trap/aarch64/processor.h"
#endif

namespace sea::trap {

using preload::Word;
using preload::Words;

inline constexpr int kSetDispatch = 59;  // PR_SET_SYSCALL_USER_DISPATCH

// The gate is a system call instruction and a return, at an address from which calls are not trapped. This takes the
// first among the instructions at `function`, or Sea's own if that is null. False if there is none.
bool find_gate(const void* function);
// Whether the trap can work on this processor, given the auxiliary vector's AT_HWCAP2.
bool suits_processor(unsigned long capabilities);

using Code = std::span<const char>;

// A processor catches calls either thread by thread, for as long as `is_on` is true,
bool catch_on_thread(Code trusted, const std::atomic<bool>& is_on);
// ... and can then let one thread go,
bool release_thread();

// ... or in each part of a file that is mapped to be executed. `fd` is negative if the file cannot be had.
struct Mapping {
  char* start;
  size_t size;
  int protection;
  int fd;
  uint64_t offset;
};
enum class Calls : uint8_t { none, caught, missed };
// These three need a workspace, or libc.
Calls catch_in(const Mapping& mapping);
// For code that is in no file, and which another process may share.
bool has_calls(Code code);
void release_code();

extern "C" {
// Makes a system call through the gate.
long sea_enter_kernel(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0);
// The restorer of the trap's signal handler.
void sea_return_from_signal();
// clone(3), for the loader, where no call of Sea's own is trapped.
long sea_clone(long flags, void* stack, int (*routine)(void*), void* argument);
void sea_call_on_stack(void* argument, void (*function)(void*, char*), char* top);
}

template <class... Args>
long enter_kernel(long number, Args... args) {
  return sea_enter_kernel(number, sys::word(args)...);
}

// Runs `work` on the stack that ends at `top`, and tells it where the free part of the caller's stack ends.
inline void call_on_stack(char* top, FunctionRef<void(char*)> work) {
  sea_call_on_stack(
      &work, [](void* given, char* left) { (*static_cast<FunctionRef<void(char*)>*>(given))(left); }, top);
}

enum class Cause : uint8_t {
  call,
  foreign_call,  // in another processor's way, as a 32-bit one is
  settled,       // the trap's own, and the thread can go on
  program,       // it was sent, or is a fault of the program's
};

// A thread's state, as the kernel saved it to deliver a signal. The thread goes on from it when the handler returns.
class Frame {
 public:
  explicit Frame(void* context) : context_{static_cast<ucontext_t*>(context)} {}

  // Comes first. After a call, instruction() is the one that follows it.
  [[nodiscard]] Cause find_cause(const siginfo_t& information) const;

  [[nodiscard]] long number() const;
  [[nodiscard]] Words arguments() const;
  [[nodiscard]] const char* instruction() const;
  [[nodiscard]] char* stack() const;
  // Where the part of that stack ends which a signal handler may use.
  [[nodiscard]] char* free_stack() const { return stack() - kRedZone; }
  [[nodiscard]] uint64_t& signal_mask() const { return *reinterpret_cast<uint64_t*>(&context_->uc_sigmask); }
  [[nodiscard]] stack_t& signal_stack() const { return context_->uc_stack; }
  [[nodiscard]] char* start() const;
  [[nodiscard]] char* end() const;
  // For rt_sigreturn: the frame that it returns to.
  [[nodiscard]] Frame handled() const;

  void set_stack(const char* stack) const;

  // The ways in which a trapped call can end: with this result,
  void finish(long result) const;
  // ... made through the gate once the handler has returned, so that it can block and be interrupted as usual,
  void pass_on() const;
  // ... the same for rt_sigreturn, which needs the stack exactly as it is,
  void pass_on_return() const;
  // ... or made again where it was.
  void retry() const;

  // If a signal has interrupted a call that was passed on, shows the thread at the program's own instruction. Thread
  // cancellation and unwinders depend on that address.
  void hide_gate() const;

  // A copy that ends just below `top`.
  [[nodiscard]] Frame copy_below(char* top) const;
  // Calls clone with these arguments. The child calls sea_arm_child(), and goes on from this frame.
  [[nodiscard]] long start_child(const Words& word) const;
  // Goes on from this frame, wherever it is.
  [[noreturn]] void resume() const;

 private:
  static constexpr long kRedZone = 128;

  ucontext_t* context_;
};

}  // namespace sea::trap
