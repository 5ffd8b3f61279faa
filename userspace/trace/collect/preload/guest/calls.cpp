// What each system call means to a trace. libc's functions, syscall() and the trap all come here.
#include "trace/collect/preload/guest/calls.h"

#include <sched.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "intercept/common/trapping.h"
#include "trace/collect/path_calls.h"
#include "trace/collect/preload/guest/descriptors.h"
#include "trace/collect/preload/guest/endings.h"
#include "trace/collect/preload/guest/opening.h"
#include "trace/collect/preload/guest/paths.h"
#include "trace/collect/preload/guest/programs.h"

namespace sea::trace::preload {
namespace {

using syscalls::Kind;

constexpr int kCloseRangeOnExec = 4;

long file_control(Call call, int fd, int command, int argument) {
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) return duplicate(call, fd);
  if (command == F_SETLKW || command == F_OFD_SETLKW) return wait_for_lock(call, fd);
  if (command == F_SETFL && (argument & O_APPEND) != 0) distrust_position(fd);
  return call();
}

long list_directory(Call call, int fd) {
  const Outcome outcome = timed(call);
  if (outcome.result > 0) note_path_call(outcome, PathCall::list, {fd, ""});
  return outcome.result;
}

long observe_path_call(const syscalls::SystemCall& what, const Words& word, Call call) {
  const At path = at(word, what.subject);
  const Word flags = argument(word, what.flags);
  switch (what.kind) {
    case Kind::open:
      return open_as_given(call, path, flags);
    case Kind::open_how:
      return flags.value != 0 ? open_as_given(call, path, *static_cast<const int*>(flags)) : call();
    case Kind::create:
      return open_as_given(call, path, O_WRONLY | O_CREAT | O_TRUNC);
    case Kind::change_directory:
      return change_directory(call, path.path);
    case Kind::chmod:
    case Kind::chown:
    case Kind::set_times:
    case Kind::make_node:
    case Kind::set_attribute:
      if (path.path == nullptr && what.subject.descriptor == 0) return other_call(call, path.dir);
      break;
    case Kind::other_look_up:
    case Kind::other_change:
    case Kind::watch:
      return call();
    default:
      break;
  }
  if (!what.takes_path()) return call();
  return path_call(call, path_call_kind(what.kind, flags), path, at(word, what.target));
}

}  // namespace

long observe(long number, const Words& word, Call call) {
  const auto [a, b, c, d, e, f] = word;
  // Allocators map memory while they hold their locks, and before anything else has started.
  if ((number == SYS_mmap && (d.value & MAP_ANONYMOUS) != 0) || !is_tracing()) return call();
  const syscalls::SystemCall what = syscalls::describe(number);
  const int64_t start = what.subject.detail != syscalls::kAbsent ? d.value : kAtPosition;
  switch (what.kind) {
    case Kind::read:
      return transfer(call, Way::read, a, start);
    case Kind::write:
    case Kind::write_vector:
      return transfer(call, Way::write, a, (argument(word, what.flags).value & RWF_APPEND) != 0 ? kAtEnd : start);
    case Kind::splice:
    case Kind::copy_range:
      return copy(call, word[what.subject.descriptor], word[what.subject.detail], word[what.target.descriptor],
                  argument(word, what.target.detail));
    case Kind::list:
    case Kind::old_list:
      return list_directory(call, a);
    case Kind::ioctl:
      return control(call, a, b, c);
    case Kind::seek:
      return seek(call, a);
    case Kind::map:
      return map(call, b, c, d, e, f);
    case Kind::close:
      return close_descriptor(call, a);
    case Kind::close_range:
      if ((c.value & kCloseRangeOnExec) == 0) settle(a, b);
      return call();
    case Kind::duplicate:
      return duplicate(call, a);
    case Kind::replace:
      return duplicate(call, a, b);
    case Kind::fcntl:
      return file_control(call, a, b, c);
    case Kind::flock:
      return (b.value & (LOCK_NB | LOCK_UN)) == 0 ? wait_for_lock(call, a) : call();
    case Kind::resize:
      return resize(call, a);
    case Kind::sync:
      return other_call(call, a);
    case Kind::fork:
    case Kind::clone:
      if (what.kind == Kind::fork || (a.value & CLONE_THREAD) == 0) ++process_state().sharings;
      return call();
    case Kind::exit:
      return note_exit(a), call();
    default:
      return observe_path_call(what, word, call);
  }
}

// Both architectures pass variable arguments as they would fixed ones.
SEA_WRAP(long, syscall, (long number, Word a, Word b, Word c, Word d, Word e, Word f)) {
  const auto call = [&] { return call_next<"syscall", long>(number, a, b, c, d, e, f); };
  switch (number) {
    case SYS_futex:
      return call();
    case SYS_execve:
      return execute([&](char* const* complete) { return call_next<"syscall", long>(number, a, b, complete); }, here(a),
                     {b, c});
    case SYS_execveat:
      return execute([&](char* const* complete) { return call_next<"syscall", long>(number, a, b, c, complete, e); },
                     {a, b}, {c, d}, e);
    default:
      return observe(number, {a, b, c, d, e, f}, [&] {
        const Handled guarded = guard_trap(number, {a, b, c, d, e, f});
        return guarded ? answer(*guarded) : call();
      });
  }
}

}  // namespace sea::trace::preload
