// All that the trap knows of the processor: registers, signal frames, and the few routines that must be in assembly.
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <ucontext.h>

#include <csignal>

#include "intercept/common/words.h"
#include "support/function_ref.h"
#include "support/sys.h"

namespace sea::trap {

using preload::Word;
using preload::Words;

inline constexpr uint32_t kArchitecture = AUDIT_ARCH_X86_64;

// The gate is a system call instruction and a return, at an address from which calls are not trapped. This takes the
// first among the instructions at `function`, or Sea's own if that is null. False if there is none.
bool find_gate(const void* function);
// Whether the trap can work on this processor, given the auxiliary vector's AT_HWCAP2.
bool suits_processor(unsigned long capabilities);

extern "C" {
// Makes a system call through the gate.
long sea_enter_kernel(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0);
// The restorer of the trap's signal handler.
void sea_return_from_signal();
// Where a child that shares memory begins, on the stack that Frame::as_child_stack() gave. It arms itself.
void sea_start_child();
// clone(3), for the loader, where no call of Sea's own is trapped.
long sea_clone(long flags, void* stack, int (*routine)(void*), void* argument);
}

template <class... Args>
long enter_kernel(long number, Args... args) {
  return sea_enter_kernel(number, sys::word(args)...);
}

inline char* thread_pointer() {
  char* pointer = nullptr;
  asm volatile("rdfsbase %0" : "=r"(pointer));
  return pointer;
}
// The compiler may keep the address of a thread-local variable across this, so no function may use both.
inline void set_thread_pointer(const char* pointer) { asm volatile("wrfsbase %0" ::"r"(pointer) : "memory"); }

inline void copy_upwards(void* target, const void* source, size_t size) {
  asm volatile("rep movsb" : "+D"(target), "+S"(source), "+c"(size)::"memory");
}
inline void fill(void* target, int value, size_t size) {
  asm volatile("rep stosb" : "+D"(target), "+c"(size) : "a"(value) : "memory");
}

// Needs no relocation.
inline const Elf64_Dyn* own_dynamic_section() {
  const Elf64_Dyn* section = nullptr;
  asm("lea _DYNAMIC(%%rip), %0" : "=r"(section));
  return section;
}

// Runs `work` on the stack that ends at `top`, and tells it where the free part of the caller's stack ends.
void call_on_stack(char* top, FunctionRef<void(char*)> work);

// A thread's state, as the kernel saved it to deliver a signal. The thread goes on from it when the handler returns.
class Frame {
 public:
  explicit Frame(void* context) : context_{static_cast<ucontext_t*>(context)} {}

  [[nodiscard]] long number() const { return value_of(REG_RAX); }
  [[nodiscard]] Words arguments() const {
    return {Word{value_of(REG_RDI)}, Word{value_of(REG_RSI)}, Word{value_of(REG_RDX)},
            Word{value_of(REG_R10)}, Word{value_of(REG_R8)},  Word{value_of(REG_R9)}};
  }
  [[nodiscard]] const char* instruction() const { return Word{value_of(REG_RIP)}; }
  [[nodiscard]] char* stack() const { return Word{value_of(REG_RSP)}; }
  // Where the part of that stack ends which a signal handler may use.
  [[nodiscard]] char* free_stack() const { return stack() - kRedZone; }
  [[nodiscard]] uint64_t& signal_mask() const { return *reinterpret_cast<uint64_t*>(&context_->uc_sigmask); }
  [[nodiscard]] stack_t& signal_stack() const { return context_->uc_stack; }
  [[nodiscard]] char* start() const { return reinterpret_cast<char*>(context_); }
  [[nodiscard]] char* end() const;

  void set_stack(const char* stack) const { value_of(REG_RSP) = sys::word(stack); }

  // The ways in which a trapped call can end: with this result,
  void finish(long result) const { value_of(REG_RAX) = result; }
  // ... made through the gate once the handler has returned, so that it can block and be interrupted as usual,
  void pass_on() const;
  // ... the same for rt_sigreturn, which needs the stack exactly as it is,
  void pass_on_return() const;
  // ... or made again where it was.
  void retry() const { value_of(REG_RIP) -= kCallBytes; }

  // If a signal has interrupted a call that was passed on, shows the thread at the program's own instruction. Thread
  // cancellation and unwinders depend on that address.
  void hide_gate() const;

  // A copy that ends just below `top`.
  [[nodiscard]] Frame copy_below(char* top) const;
  // The stack pointer with which a new thread goes on from this frame, after sea_start_child.
  [[nodiscard]] char* as_child_stack() const;
  // Goes on from this frame, wherever it is.
  [[noreturn]] void resume() const;

 private:
  static constexpr long kRedZone = 128;
  static constexpr long kCallBytes = 2;

  [[nodiscard]] greg_t& value_of(int name) const { return context_->uc_mcontext.gregs[name]; }

  ucontext_t* context_;
};

}  // namespace sea::trap
