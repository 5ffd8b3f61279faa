// Lets a program keep its own signals, although the kernel kills a thread that is trapped while the trap's signal is
// blocked, ignored or left to its default.
//
// The program's action for that signal is kept here. Where it would block it, it blocks SIGSTKFLT, which Linux never
// sends. The kernel then carries that bit through handlers, jumps and new threads, and no thread needs a record.
#pragma once

#include "intercept/trap/machine.h"

namespace sea::trap {

constexpr uint64_t bit_of(int signal) { return uint64_t{1} << (signal - 1); }
constexpr uint64_t real_mask(uint64_t mask) {
  return (mask & bit_of(kTrapSignal)) != 0 ? (mask & ~bit_of(kTrapSignal)) | bit_of(SIGSTKFLT) : mask;
}
constexpr uint64_t shown_mask(uint64_t mask) {
  return (mask & bit_of(SIGSTKFLT)) != 0 ? mask | bit_of(kTrapSignal) : mask;
}
void set_mask(uint64_t mask);
// Whether these eight bytes are there, so that a bad address gives EFAULT: some libraries test addresses so. Only while
// all signals are blocked.
bool can_read(const void* word);
// For a thread whose mask was set out of the trap's sight.
void unblock_trap_signal();

// The kernel's struct sigaction.
struct Action {
  sighandler_t handler;
  uint64_t flags;
  void (*restorer)();
  uint64_t mask;
};
// rt_sigaction(2).
long change_action(int signal, const Action* wanted, Action* earlier);
// The program's handler and flags, given those that the kernel has.
sighandler_t shown_handler(int signal, sighandler_t real);
uint64_t shown_flags(int signal, sighandler_t real, uint64_t flags);

void take_over_signal();
// From now on the trap's own signal arrives on the thread's signal stack, for code whose stack has no room for a frame.
// That is not the rule, since many programs leave a signal stack that is tiny or long freed.
void use_signal_stack();
// For each handler that the program installs: only Go's runtime asks for the signal stack for these signals.
inline void notice_action(int signal, uint64_t flags) {
  if ((flags & SA_ONSTACK) != 0 && (signal == SIGURG || signal == SIGPIPE || signal == SIGSYS)) use_signal_stack();
}
void give_back_signals();
// For the trap's signal if it was sent, or raised by the program's own seccomp filter or breakpoint.
void deliver_to_program(siginfo_t* information, void* context);

// These end the trapped call that they are named after.
void serve_sigaction(const Frame& frame);
void serve_sigprocmask(const Frame& frame);
void serve_sigreturn(const Frame& frame);

}  // namespace sea::trap
