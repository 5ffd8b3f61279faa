// Each system call by its number, and syscall(), by which programs reach the calls that their libc had no function for.
#include "intercept/libc/raw_calls.h"

#include <sys/mman.h>

#include <cstdarg>

#include "intercept/common/trapping.h"
#include "intercept/libc/calls.h"
#include "intercept/libc/growth.h"
#include "view/migration/locks.h"
#include "view/migration/mappings.h"
#include "view/operations/attributes.h"

namespace sea::preload {
namespace {

using syscalls::Kind;

template <class Status>
long finish_stat(Handled handled, long number, const Words& word, Status* status) {
  if (handled) return *handled;
  const long result = call_kernel(number, word);
  if (result == 0) calls::present(status);
  return result;
}

long change_directory(Handled handled, long number, const Words& word) {
  const long result = handled ? *handled : call_kernel(number, word);
  view::forget_working_directory();
  return result;
}

// For the calls that take a path, and their likes on a descriptor.
Handled route_file_call(long number, const syscalls::SystemCall& call, const Words& word) {
  const At path = call.takes_path() ? at(word, call.subject) : calls::descriptor(word[0]);
  const int implied = !call.takes_path() ? AT_EMPTY_PATH : call.about_link ? AT_SYMLINK_NOFOLLOW : 0;
  const int flags = implied | static_cast<int>(argument(word, call.flags));
  // With a directory and no path at all, the calls that set times are about the descriptor.
  const int time_flags = path.path == nullptr && call.subject.descriptor == 0 ? AT_EMPTY_PATH : flags;
  const size_t rest = call.takes_path() ? call.subject.detail + 1 : 1;
  const auto [a, b, c, d] = std::array{word[rest], word[rest + 1], word[rest + 2], argument(word, rest + 3)};
  switch (call.kind) {
    case Kind::open:
      return calls::open(path, flags, b);
    case Kind::open_how:
      return calls::open_restricted(path, a, b);
    case Kind::create:
      return calls::open(path, O_WRONLY | O_CREAT | O_TRUNC, a);
    case Kind::stat:
      return finish_stat<struct stat>(calls::stat(path, a, flags), number, word, a);
    case Kind::statx:
      return finish_stat<struct statx>(calls::statx(path, flags, b, c), number, word, c);
    case Kind::statfs:
      return call.takes_path() ? calls::statfs(path.path, a) : calls::fstatfs(word[0], a);
    case Kind::access:
      return calls::access(path, a, flags);
    case Kind::read_link:
      return calls::readlink(path, a, b);
    case Kind::get_attribute:
      return calls::get_attribute(path, flags, a, b, c);
    case Kind::list_attributes:
      return calls::list_attributes(path, flags, a, b);
    case Kind::execute:
      return calls::exec(path, a, b, flags);
    case Kind::chmod:
      return calls::chmod(path, a, flags);
    case Kind::chown:
      return calls::chown(path, a, b, flags);
    case Kind::set_times:
      return calls::set_times(path, a, time_flags);
    case Kind::set_timevals:
      return calls::set_timevals(path, a, time_flags);
    case Kind::set_seconds:
      return calls::set_seconds(path.path, a);
    case Kind::truncate:
      return calls::truncate(path.path, a);
    case Kind::make_node:
      return calls::mknod(path, a, b);
    case Kind::set_attribute:
      return calls::set_attribute(path, flags, a, b, c, d);
    case Kind::remove_attribute:
      return calls::remove_attribute(path, flags, a);
    case Kind::make_directory:
      return calls::mkdir(path, a);
    case Kind::remove_directory:
      return calls::unlink(path, AT_REMOVEDIR);
    case Kind::remove:
      return calls::unlink(path, flags);
    case Kind::rename:
      return calls::rename(path, at(word, call.target), flags);
    case Kind::link:
      return calls::link(path, at(word, call.target), flags);
    case Kind::symlink:
      return calls::symlink(at(word, call.target).path, path);
    case Kind::change_directory:
      return change_directory(calls::chdir(path), number, word);
    case Kind::watch:
      return calls::watch(word[0], path.path, a);
    case Kind::other_look_up:
    case Kind::other_change:  // callers know that a file system or a kernel may lack these
      return route(
          path, view::Follow::no,
          [&](view::Location&) { return number == SYS_name_to_handle_at ? -EOPNOTSUPP : -ENOSYS; },
          [](At) { return std::nullopt; });
    default:
      return std::nullopt;
  }
}

long resize_file(view::Table& run, long number, const Words& word) {
  before_use();
  view::prepare_resize(run, word[0], word[1]);
  return view::truncate_descriptor(run, word[0], word[1], [&] { return before_use(), call_kernel(number, word); });
}

long sync_and_hurry(view::Table& run, long number, const Words& word) {
  before_use();
  const long result = call_kernel(number, word);
  if (number != SYS_sync_file_range) view::hurry(run, word[0]);
  return result;
}

// For the calls that the table does not describe. Allocators make some of them before the process can join the run.
Handled route_other_call(long number, const Words& word) {
  const auto [a, b, c, d, e, f] = word;
  switch (number) {
    case SYS_fchdir:
      return change_directory(std::nullopt, number, word);
    case SYS_setrlimit:
      return calls::before_limiting(0, a, b), std::nullopt;
    case SYS_prlimit64:
      return calls::before_limiting(a, b, c), std::nullopt;
    case SYS_mremap:
      return calls::before_remapping(a, b, c, d), std::nullopt;
    case SYS_sync:
    case SYS_syncfs:
      return calls::hurry_everything(), std::nullopt;
    case SYS_setuid:
      return calls::before_changing_user(a, "setuid"), std::nullopt;
    case SYS_setreuid:
    case SYS_setresuid:
      return calls::before_changing_user(b, "setuid"), std::nullopt;
    case syscalls::kOpenTree:
    case syscalls::kMoveMount:
      return leave_run("a mount"), std::nullopt;
    case SYS_fanotify_mark:
      return calls::mark(a, b, c, {d, e});
    case SYS_bind:
    case SYS_connect:
    case SYS_sendto:
    case SYS_sendmsg:
      return calls::use_address(number, word);
    default:
      return std::nullopt;
  }
}

}  // namespace

Handled route_call(long number, const Words& word, const void* caller) {
  const auto [a, b, c, d, e, f] = word;
  const syscalls::SystemCall call = syscalls::describe(number);
  if (call.kind == Kind::none) return route_other_call(number, word);
  if (call.kind == Kind::futex || (call.kind == Kind::map && (d.value & MAP_ANONYMOUS) != 0)) return std::nullopt;
  view::Table* run = current_run();
  if (run == nullptr) return std::nullopt;
  const auto as_given = [&] { return sys::dispatch(number, word[0], word[1], word[2]); };
  switch (call.kind) {
    case Kind::list:
      return calls::getdents(a, b, c);
    case Kind::old_list:
      return calls::old_getdents(a, b, c);
    case Kind::get_working_directory:
      return calls::getcwd(a, b);
    case Kind::make_ring:
      return calls::make_ring(a, b, caller);
    case Kind::mount:
      return leave_run("a mount"), std::nullopt;
    case Kind::write:
    case Kind::write_vector:
    case Kind::splice:
      return calls::transfer(number, word);
    case Kind::read:
      if (number == SYS_read) before_reading_on(a, c.value);
      // The call is yet to be made, so a buffer that is far larger than the file must not count in full.
      if (number == SYS_read || number == SYS_pread64) after_read(a, std::clamp<ssize_t>(c.value, 0, 1 << 20));
      [[fallthrough]];
    case Kind::seek:
      return before_use(), std::nullopt;
    case Kind::resize:
      return number == SYS_fallocate ? calls::allocate(a, b, c, d) : resize_file(*run, number, word);
    case Kind::sync:
      return sync_and_hurry(*run, number, word);
    case Kind::ioctl:
      return calls::control(a, b, c);
    case Kind::map:
      return calls::map(word);
    case Kind::flock:
      return view::take_lock(*run, a, as_given, [&] { return (static_cast<int>(word[1]) & LOCK_EX) != 0; });
    case Kind::fcntl:
      if (calls::is_about_locks(b))
        return view::take_lock(*run, a, as_given, [&] { return calls::may_guard_other_files(word[1], word[2]); });
      calls::before_setting_flags(a, b, c);
      before_use();
      return static_cast<int>(b) == F_NOTIFY ? calls::notify(a, c) : std::nullopt;
    case Kind::copy_range:
      return calls::copy_range(a, b, c, d, e, f);
    default:
      return route_file_call(number, call, word);
  }
}

SEA_WRAP(long, syscall, (long number, ...)) {
  va_list rest;
  va_start(rest, number);
  Words word{};
  for (Word& each : word) each.value = va_arg(rest, long);
  va_end(rest);
  // Straight to the kernel otherwise: allocators and locks call this before dlsym can be trusted.
  Handled handled = guard_trap(number, word);
  if (!handled) handled = route_call(number, word, __builtin_return_address(0));
  const long result = handled ? *handled : call_kernel(number, word);
  return result < 0 && result > -4096 ? answer(result) : result;
}

}  // namespace sea::preload
