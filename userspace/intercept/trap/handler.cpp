#include "intercept/trap/handler.h"

#include <sched.h>
#include <sys/ptrace.h>

#include "intercept/libc/raw_calls.h"
#include "intercept/trap/cloning.h"
#include "intercept/trap/filters.h"
#include "intercept/trap/own_program.h"
#include "intercept/trap/signals.h"
#include "intercept/trap/stacks.h"
#include "intercept/trap/workspace.h"
#include "view/pass_through.h"

namespace sea::trap {
namespace {

using preload::Handled;

constexpr int kDispatched = 2;  // SYS_USER_DISPATCH, as si_code
constexpr long kClone3 = 435;

constinit Code left_alone;
constinit std::atomic<bool> served_paths{false};

// False if there is no memory for a workspace.
bool in_workspace(const Frame& frame, FunctionRef<void()> work) {
  Workspace* workspace = Workspace::take();
  if (workspace == nullptr) return false;
  workspace->run(frame.signal_mask(), work);
  workspace->release();
  return true;
}

// The process goes on without the trap, and so the run passes through for it.
void give_up(const Frame& frame) {
  const auto pass_through = [] {
    if (view::Table* run = preload::current_run()) view::begin_pass_through(*run, program_invocation_short_name);
  };
  if (!in_workspace(frame, pass_through)) return frame.finish(-ENOMEM);
  stop_trapping();
  frame.retry();
}

void serve_in_view(const Frame& frame) {
  const long number = frame.number();
  const bool takes_path = syscalls::describe(number).takes_path();
  if (takes_path && !has_served_paths()) served_paths = true;
  // Without a workspace, only a call that could reach the wrong file need fail.
  Handled result = takes_path ? Handled{-ENOMEM} : std::nullopt;
  in_workspace(frame, [&] {
    result = serve_own_program(number, frame.arguments());
    if (!result) result = preload::route_call(number, frame.arguments(), nullptr);
  });
  result ? frame.finish(*result) : frame.pass_on();
}

void serve(const Frame& frame) {
  const Words word = frame.arguments();
  switch (frame.number()) {
    case SYS_futex:
      return frame.pass_on();
    case SYS_rt_sigaction:
      return serve_sigaction(frame);
    case SYS_rt_sigprocmask:
      return serve_sigprocmask(frame);
    case SYS_rt_sigreturn:
      return serve_sigreturn(frame);
    case SYS_sigaltstack:
      return serve_sigaltstack(frame);
    case SYS_munmap:
      return serve_munmap(frame);
    case SYS_clone:
      return serve_clone(frame, word);
    case SYS_fork:
      return serve_clone(frame, {Word{SIGCHLD}});
    case SYS_vfork:
      return serve_clone(frame, {Word{CLONE_VM | CLONE_VFORK | SIGCHLD}});
    case kClone3:  // its callers all turn to clone, as they must in a container
      return frame.finish(-ENOSYS);
    default:
      break;
  }
  const bool invites_debugger = frame.number() == SYS_ptrace && word[0].value == PTRACE_TRACEME;
  invites_debugger || displaces_trap(frame.number(), word) ? give_up(frame) : serve_in_view(frame);
}

}  // namespace

void handle_signal(int, siginfo_t* information, void* context) {
  const Frame frame{context};
  if (information->si_code != kDispatched) return deliver_to_program(information, context);
  if (information->si_arch != kArchitecture) return give_up(frame);
  if (holds(left_alone, frame.instruction())) return frame.pass_on();
  if (!crowds_signal_stack(frame)) return serve(frame);
  const Frame moved = frame.copy_below(frame.free_stack());
  call_on_stack(moved.start(), [moved](char*) {
    const Frame own = moved;  // another signal may write over the signal stack
    serve(own);
    own.resume();
  });
}

[[gnu::hot]] void leave_alone(Code dynamic_loader) { left_alone = dynamic_loader; }

bool has_served_paths() { return served_paths.load(std::memory_order_relaxed); }  // it publishes nothing

}  // namespace sea::trap
