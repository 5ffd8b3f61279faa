// syscall(), by which programs reach the calls that their libc had no function for.
#include <cstdarg>

#include "intercept/libc/calls.h"
#include "intercept/libc/growth.h"
#include "view/operations/attributes.h"

namespace sea::preload {
namespace {

using syscalls::Kind;

template <class Status>
long finish_stat(Handled handled, long number, const Words& word, Status* status) {
  if (handled) return *handled;
  const long result = sys::raw(number, word[0], word[1], word[2], word[3], word[4]);
  if (result == 0) calls::present(status);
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
      return calls::chdir(path);
    default:
      return std::nullopt;
  }
}

Handled route_call(long number, const Words& word, const void* caller) {
  const auto [a, b, c, d, e, f] = word;
  if (number == SYS_setrlimit) calls::before_limiting(0, a, b);
  if (number == SYS_prlimit64) calls::before_limiting(a, b, c);
  const syscalls::SystemCall call = syscalls::describe(number);
  switch (call.kind) {
    case Kind::none:
      return std::nullopt;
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
      return before_write(a, c), std::nullopt;
    case Kind::read:
    case Kind::write_vector:
    case Kind::splice:
    case Kind::seek:
      return before_use(), std::nullopt;
    case Kind::resize:
      if (number == SYS_fallocate) return calls::allocate(a, b, c, d);
      before_use();
      if (!in_run()) return std::nullopt;
      return view::truncate_descriptor(*current_run(), a, b,
                                       [&] { return sys::call(number, word[0].value, word[1].value); });
    case Kind::ioctl:
      return calls::control(a, b, c);
    case Kind::copy_range:
      return calls::copy_range(a, b, c, d, e, f);
    default:
      return route_file_call(number, call, word);
  }
}

}  // namespace

SEA_WRAP(long, syscall, (long number, ...)) {
  va_list rest;
  va_start(rest, number);
  Words word{};
  for (Word& each : word) each.value = va_arg(rest, long);
  va_end(rest);
  // Straight to the kernel otherwise: allocators and locks call this before dlsym can be trusted.
  const Handled handled = number == SYS_futex ? std::nullopt : route_call(number, word, __builtin_return_address(0));
  const long result = handled ? *handled : sys::raw(number, word[0], word[1], word[2], word[3], word[4], word[5]);
  if (number == SYS_chdir || number == SYS_fchdir) view::forget_working_directory();
  return result < 0 && result > -4096 ? answer(result) : result;
}

}  // namespace sea::preload
