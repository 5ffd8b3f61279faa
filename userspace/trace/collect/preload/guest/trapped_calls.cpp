// `sea trace` as the trap's client. It makes a trapped call itself only if it must know the outcome. Any other is
// passed on, and so can wait, be interrupted and be cancelled exactly as it would have been.
#include <sched.h>
#include <sys/mman.h>

#include "intercept/programs/program_file.h"
#include "intercept/trap/client.h"
#include "intercept/trap/workspace.h"
#include "trace/collect/preload/accounts.h"
#include "trace/collect/preload/guest/calls.h"
#include "trace/collect/preload/guest/descriptors.h"
#include "trace/collect/preload/guest/endings.h"
#include "trace/collect/preload/guest/opening.h"
#include "trace/collect/preload/guest/programs.h"
#include "trace/collect/preload/guest/threads.h"

namespace sea::trace::preload {
namespace {

using syscalls::Kind;
using syscalls::SystemCall;

long call_with_signals(long number, const Words& word) {
  return trap::Workspace::current()->call_as_program(number, word);
}

// The reverse of answer().
long as_from_kernel(long result) { return result < 0 ? -errno : result; }

bool locks_or_duplicates(int fd, int command) {
  if (command == F_SETLKW || command == F_OFD_SETLKW) return is_file(fd);
  return command == F_DUPFD || command == F_DUPFD_CLOEXEC || command == F_SETFL;
}

bool is_of_interest(const SystemCall& what, const Words& word) {
  const int fd = argument(word, what.subject.descriptor);
  switch (what.kind) {
    case Kind::read:
    case Kind::write:
    case Kind::write_vector:
    case Kind::resize:
    case Kind::sync:
    case Kind::flock:
      return is_file(fd);
    case Kind::splice:
    case Kind::copy_range:
      return is_file(fd) || is_file(word[what.target.descriptor]);
    case Kind::map:
      return (word[3].value & MAP_ANONYMOUS) == 0 && is_file(fd);
    case Kind::fcntl:
      return locks_or_duplicates(fd, word[1]);
    case Kind::ioctl:
      return copies_between_files(word[1]);
    case Kind::seek:
    case Kind::close:
      return has_sums(word[0]);
    case Kind::list:
    case Kind::old_list:
    case Kind::duplicate:
    case Kind::replace:
    case Kind::close_range:
      return true;
    default:
      return what.takes_path() || what.changes_file();
  }
}

// For a FIFO, a pipe or a lock.
bool may_wait(const SystemCall& what, const Words& word) {
  if (what.kind == Kind::fcntl) return word[1].value == F_SETLKW || word[1].value == F_OFD_SETLKW;
  return what.kind == Kind::open_how || what.kind == Kind::create || what.kind == Kind::splice ||
         what.kind == Kind::flock;
}

long serve_open(long number, const SystemCall& what, Words word) {
  const int flags = word[what.flags];
  const auto open = [&](bool exclusive) {
    word[what.flags].value = exclusive ? flags | O_EXCL : flags;
    return answer(exclusive ? call_kernel(number, word) : call_with_signals(number, word));
  };
  return as_from_kernel(open_file(open, at(word, what.subject), flags));
}

long serve_exec(long number, const SystemCall& what, Words word) {
  const size_t path = what.subject.detail;
  const auto exec = [&](char* const* complete) {
    word[path + 2].value = sys::word(complete);
    return answer(call_with_signals(number, word));
  };
  return as_from_kernel(
      execute(exec, at(word, what.subject), {word[path + 1], word[path + 2]}, argument(word, what.flags)));
}

// Gives a call room of our own for an answer that the program does not want.
template <class Answer>
const Answer& wanting(Word& address, Answer& own) {
  if (address.value == 0) address.value = sys::word(&own);
  return *static_cast<Answer*>(address);
}

long serve_wait4(Words word) {
  int own_status = 0;
  rusage own_usage{};
  const int& status = wanting(word[1], own_status);
  const rusage& usage = wanting(word[3], own_usage);
  const long child = call_with_signals(SYS_wait4, word);
  if (child > 0) note_reaped(child, status, usage);
  return child;
}

Handled serve_waitid(Words word) {
  if ((word[3].value & WNOWAIT) != 0) return std::nullopt;
  siginfo_t own_child{};
  rusage own_usage{};
  const siginfo_t& child = wanting(word[2], own_child);
  const rusage& usage = wanting(word[4], own_usage);
  const long result = call_with_signals(SYS_waitid, word);
  if (result == 0) note_reaped(child.si_pid, wait_status_in(child), usage);
  return result;
}

Handled serve(long number, const Words& word) {
  if (number == SYS_wait4) return serve_wait4(word);
  if (number == SYS_waitid) return serve_waitid(word);
  const SystemCall what = syscalls::describe(number);
  if (what.kind == Kind::open) return serve_open(number, what, word);
  if (what.kind == Kind::execute) return serve_exec(number, what, word);
  if (is_of_interest(what, word)) {
    return as_from_kernel(observe(number, word, [&] {
      return answer(may_wait(what, word) ? call_with_signals(number, word) : call_kernel(number, word));
    }));
  }
  if (what.kind == Kind::close) forget(word[0]);
  if (what.kind == Kind::exit) note_exit(word[0]);
  if (number == SYS_exit) report_own_end();
  if (number == SYS_ptrace) channel().has_debugger = true;
  return std::nullopt;
}

}  // namespace
}  // namespace sea::trace::preload

namespace sea::trap {

using namespace trace::preload;

Handled client::serve(long number, const Words& word) {
  return is_tracing() ? trace::preload::serve(number, word) : std::nullopt;
}

bool client::show_path(PathText&) { return true; }

void client::before_giving_up(bool is_for_filter) {
  if (!is_tracing()) return;
  if (is_for_filter) view::note_hindering_filter(channel().hindering_filters);
  channel().has_debugger = true;  // it may have asked for one
  note_unseen();
}

void client::before_clone(long flags) {
  if ((flags & CLONE_THREAD) != 0) {
    process_state().has_threads = true;
  } else {
    ++process_state().sharings;
  }
}

}  // namespace sea::trap
