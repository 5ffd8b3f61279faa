#include "intercept/trap/handler.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/ptrace.h>

#include "intercept/programs/loading.h"
#include "intercept/trap/client.h"
#include "intercept/trap/cloning.h"
#include "intercept/trap/filters.h"
#include "intercept/trap/own_program.h"
#include "intercept/trap/signals.h"
#include "intercept/trap/stacks.h"
#include "intercept/trap/workspace.h"

namespace sea::trap {
namespace {

using preload::Handled;

constexpr long kClone3 = 435;

constinit Code dynamic_loader;
constinit LoaderServer* loader_server = nullptr;
constinit std::atomic<bool> served_paths{false};

// exec makes copies of its lists on the stack: one for each interpreter, and a few more.
size_t room_for_lists(long number, const Words& word) {
  constexpr size_t kCopies = 10;
  const syscalls::SystemCall call = syscalls::describe(number);
  if (call.kind != syscalls::Kind::execute) return 0;
  const size_t path = call.subject.detail;
  return kCopies * sizeof(char*) * (view::count_of(word[path + 1]) + view::count_of(word[path + 2]));
}

// False if there is no memory for a workspace.
bool in_workspace(const Frame& frame, size_t room, FunctionRef<void()> work) {
  Workspace* workspace = Workspace::take(room);
  if (workspace == nullptr) return false;
  workspace->run(frame.signal_mask(), work);
  workspace->release();
  return true;
}

// The process goes on without the trap. False if it cannot.
bool end_trap(const Frame& frame) {
  bool has_ended = false;
  in_workspace(frame, 0, [&] {
    client::before_giving_up(displaces_trap(frame.number(), frame.arguments()));
    has_ended = stop_trapping();
  });
  return has_ended;
}

void give_up(const Frame& frame) { end_trap(frame) ? frame.retry() : frame.finish(-EPERM); }

bool makes_code(long number, const Words& word) {
  return kRewritesCode && (number == SYS_mmap || number == SYS_mprotect) && (word[2].value & PROT_EXEC) != 0;
}

// After such a call has given this result. False if the new code has system calls that cannot be caught.
bool catch_new_code(long number, const Words& word, long result) {
  const auto size = static_cast<size_t>(word[1].value);
  const int protection = word[2];
  if (result < 0 || (number == SYS_mmap && (word[3].value & MAP_ANONYMOUS) != 0)) return true;
  if (number == SYS_mprotect)
    return (protection & PROT_READ) == 0 || !has_calls({static_cast<const char*>(word[0]), size});
  if ((word[3].value & MAP_TYPE) == MAP_PRIVATE)
    return catch_in({Word{result}, size, protection, word[4], word[5]}) != Calls::missed;
  struct stat file {};
  sys::fstat(word[4], file);
  const auto in_file = static_cast<size_t>(std::max(file.st_size - word[5].value, 0L));
  return (protection & PROT_READ) == 0 || !has_calls({static_cast<const char*>(Word{result}), std::min(size, in_file)});
}

bool has_bad_path(const syscalls::SystemCall& call, const Words& word) {
  const auto is_bad = [&](syscalls::Operand operand) {
    const long address = preload::argument(word, operand.detail);
    return address != 0 && !can_read(Word{address & ~7L});
  };
  return is_bad(call.subject) || is_bad(call.target);
}

void serve_in_client(const Frame& frame) {
  const long number = frame.number();
  const Words word = frame.arguments();
  const syscalls::SystemCall call = syscalls::describe(number);
  if (call.takes_path() && has_bad_path(call, word)) return frame.finish(-EFAULT);
  if (call.takes_path() && !has_served_paths()) served_paths = true;
  // Without a workspace, only a call that could reach the wrong file need fail.
  Handled result = call.takes_path() ? Handled{-ENOMEM} : std::nullopt;
  bool is_caught = true;
  in_workspace(frame, room_for_lists(number, word), [&] {
    result = serve_own_program(number, word);
    if (!result) result = client::serve(number, word);
    if (!makes_code(number, word)) return;
    if (!result) result = preload::call_kernel(number, word);
    is_caught = catch_new_code(number, word, *result);
  });
  if (!is_caught) end_trap(frame);
  result ? frame.finish(*result) : frame.pass_on();
}

void serve_dynamic_loader(const Frame& frame) {
  const long number = frame.number();
  Handled result = std::nullopt;
  if (loader_server != nullptr &&
      (number == SYS_openat || number == SYS_newfstatat || number == SYS_fstat || number == SYS_getcwd ||
       syscalls::describe(number).kind == syscalls::Kind::read_link))
    in_workspace(frame, 0, [&] { result = loader_server(number, frame.arguments()); });
  result ? frame.finish(*result) : frame.pass_on();
}

bool ends_trap(const Frame& frame) {
  const Words word = frame.arguments();
  return frame.number() == kClone3 || (frame.number() == SYS_ptrace && word[0].value == PTRACE_TRACEME) ||
         displaces_trap(frame.number(), word);
}

// The program's handlers can run while this waits.
void serve_or_give_up(const Frame& frame) { ends_trap(frame) ? give_up(frame) : serve_in_client(frame); }

void serve(const Frame& frame) {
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
    case kFork:
    case kVfork:
      return serve_clone(frame);
    case kClone3:  // its callers turn to clone, as they must in a container
      if (!needs_clone3(frame.arguments())) return frame.finish(-ENOSYS);
      break;
    default:
      break;
  }
  Workspace* workspace = crowds_signal_stack(frame) ? Workspace::take() : nullptr;
  if (workspace == nullptr) return serve_or_give_up(frame);
  work_elsewhere(frame, *workspace, [](const Frame& moved, Workspace&) { serve_or_give_up(moved); });
}

}  // namespace

void handle_signal(int, siginfo_t* information, void* context) {
  const Frame frame{context};
  switch (frame.find_cause(*information)) {
    case Cause::call:
      return holds(dynamic_loader, frame.instruction()) ? serve_dynamic_loader(frame) : serve(frame);
    case Cause::foreign_call:
      return give_up(frame);
    case Cause::program:
      return deliver_to_program(information, context);
    case Cause::settled:
      return;
  }
}

void leave_alone(Code loader) { dynamic_loader = loader; }
void serve_loader_with(LoaderServer* server) { loader_server = server; }

bool has_served_paths() { return served_paths.load(std::memory_order_relaxed); }  // it publishes nothing

}  // namespace sea::trap
