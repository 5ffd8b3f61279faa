// Calls that go to the kernel unchanged, once this process has caught up with any file that moved.
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdarg>

#include "intercept/libc/calls.h"
#include "intercept/libc/growth.h"
#include "view/core_dumps.h"
#include "view/migration/locks.h"
#include "view/operations/attributes.h"
#include "view/operations/updates.h"

namespace sea::preload {
namespace {

template <Symbol Name, class Result, class... Args>
Result use(Args... args) {
  before_use();
  return call_next<Name, Result>(args...);
}

template <Symbol Name, class... Args>
ssize_t count_read(int fd, Args... args) {
  return after_read(fd, use<Name, ssize_t>(fd, args...));
}

// A child is the likeliest to have moved a file that this process also holds.
void after_waiting(bool has_dumped_core) {
  before_use();
  if (has_dumped_core && in_run()) view::notice_core_dumps(*current_run());
}

pid_t wait_for_child(int* status, FunctionRef<pid_t(int*)> wait) {
  int own_status = 0;
  if (status == nullptr) status = &own_status;
  const pid_t child = wait(status);
  after_waiting(child > 0 && view::says_core_was_dumped(*status));
  return child;
}

int lock(int fd, FunctionRef<int()> call, FunctionRef<bool()> guards_others) {
  view::Table* run = current_run();
  if (run == nullptr) return call();
  const int saved = errno;
  const long result = view::take_lock(
      *run, fd, [&]() -> long { return call() >= 0 ? 0 : -errno; }, guards_others);
  errno = saved;
  return static_cast<int>(answer(result));
}

template <Symbol Name>
int sync_file(int fd) {
  const int result = use<Name, int>(fd);
  if (view::Table* run = current_run()) view::hurry(*run, fd);
  return result;
}

}  // namespace

void calls::before_setting_flags(int fd, int command, long flags) {
  view::Table* run = command == F_SETFL && (flags & O_APPEND) == 0 ? current_run() : nullptr;
  if (run != nullptr) view::settle(*run, fd, view::DescriptorUse::resize);
}

SEA_WRAP(ssize_t, read, (int fd, void* data, size_t size)) {
  before_reading_on(fd, size);
  return count_read<"read">(fd, data, size);
}
SEA_WRAP(ssize_t, __read_chk, (int fd, void* data, size_t size, size_t room)) {
  before_reading_on(fd, size);
  return count_read<"__read_chk">(fd, data, size, room);
}
SEA_WRAP(ssize_t, pread, (int fd, void* data, size_t size, off_t at)) {
  return count_read<"pread">(fd, data, size, at);
}
SEA_ALIAS(pread64, pread);
SEA_WRAP(ssize_t, __pread_chk, (int fd, void* data, size_t size, off_t at, size_t room)) {
  return count_read<"__pread_chk">(fd, data, size, at, room);
}
SEA_ALIAS(__pread64_chk, __pread_chk);
SEA_WRAP(ssize_t, readv, (int fd, const iovec* parts, int count)) { return count_read<"readv">(fd, parts, count); }
SEA_WRAP(ssize_t, preadv, (int fd, const iovec* parts, int count, off_t at)) {
  return count_read<"preadv">(fd, parts, count, at);
}
SEA_ALIAS(preadv64, preadv);
SEA_WRAP(ssize_t, preadv2, (int fd, const iovec* parts, int count, off_t at, int flags)) {
  return count_read<"preadv2">(fd, parts, count, at, flags);
}
SEA_ALIAS(preadv64v2, preadv2);
SEA_WRAP(off_t, lseek, (int fd, off_t offset, int whence)) { return use<"lseek", off_t>(fd, offset, whence); }
SEA_ALIAS(lseek64, lseek);

SEA_WRAP(int, flock, (int fd, int operation)) {
  return lock(
      fd, [&] { return call_next<"flock">(fd, operation); }, [&] { return (operation & LOCK_EX) != 0; });
}
SEA_WRAP(int, lockf, (int fd, int command, off_t size)) {
  return lock(
      fd, [&] { return call_next<"lockf">(fd, command, size); },
      [&] { return command == F_LOCK || command == F_TLOCK; });
}
SEA_ALIAS(lockf64, lockf);

SEA_WRAP(int, fcntl, (int fd, int command, ...)) {
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  const auto call = [&] { return next<"fcntl", int(int, int, ...)>()(fd, command, argument); };
  if (calls::is_about_locks(command))
    return lock(fd, call, [&] { return calls::may_guard_other_files(command, argument); });
  calls::before_setting_flags(fd, command, reinterpret_cast<long>(argument));
  before_use();
  const Handled result = command == F_NOTIFY ? calls::notify(fd, reinterpret_cast<long>(argument)) : std::nullopt;
  return result ? static_cast<int>(answer(*result)) : call();
}
SEA_ALIAS(fcntl64, fcntl);

SEA_WRAP(int, fsync, (int fd)) { return sync_file<"fsync">(fd); }
SEA_WRAP(int, fdatasync, (int fd)) { return sync_file<"fdatasync">(fd); }

SEA_WRAP(pid_t, wait, (int* status)) {
  return wait_for_child(status, [](int* out) { return call_next<"wait">(out); });
}
SEA_WRAP(pid_t, waitpid, (pid_t child, int* status, int options)) {
  return wait_for_child(status, [&](int* out) { return call_next<"waitpid">(child, out, options); });
}
SEA_WRAP(pid_t, wait3, (int* status, int options, rusage* usage)) {
  return wait_for_child(status, [&](int* out) { return call_next<"wait3">(out, options, usage); });
}
SEA_WRAP(pid_t, wait4, (pid_t child, int* status, int options, rusage* usage)) {
  return wait_for_child(status, [&](int* out) { return call_next<"wait4">(child, out, options, usage); });
}
SEA_WRAP(int, waitid, (int kind, id_t id, siginfo_t* information, int options)) {
  const int result = call_next<"waitid">(kind, id, information, options);
  after_waiting(result == 0 && information != nullptr && information->si_code == CLD_DUMPED);
  return result;
}

}  // namespace sea::preload
