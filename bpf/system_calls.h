// The system calls that concern files: what each does, and where its arguments are.
//
// The eBPF collector, both preload libraries and the scan of machine code all read this table. It is here because
// sea-collector, which is privileged, takes nothing from the rest of Sea. It needs no library.
#pragma once

#include <sys/syscall.h>

#include <array>
#include <cstdint>
#include <initializer_list>

namespace sea::syscalls {

// Newer than some headers, and the same on every architecture.
inline constexpr long kIoUringSetup = 425;
inline constexpr long kOpenTree = 428;
inline constexpr long kMoveMount = 429;
inline constexpr long kCloseRange = 436;
inline constexpr long kOpenat2 = 437;
inline constexpr long kFaccessat2 = 439;
inline constexpr long kFchmodat2 = 452;
inline constexpr long kSetxattrat = 463;
inline constexpr long kGetxattrat = 464;
inline constexpr long kListxattrat = 465;
inline constexpr long kRemovexattrat = 466;
inline constexpr long kFileGetattr = 468;
inline constexpr long kFileSetattr = 469;

// Calls of one kind have the same arguments after their subject, apart from flags. SystemCall relies on this order.
// clang-format off
enum class Kind : uint8_t {
  none,
  open, open_how, create,
  // Look-ups and changes to a file. Only the eBPF collector follows the `other` ones.
  stat, statx, statfs, access, read_link, get_attribute, list_attributes, execute, other_look_up,
  chmod, chown, set_times, set_timevals, set_seconds, truncate, make_node, set_attribute, remove_attribute, other_change,
  make_directory, remove_directory, remove, rename, link, symlink,
  change_directory, watch,
  // The rest take no path.
  list, old_list, get_working_directory, make_ring, mount,
  read, write, write_vector, splice, copy_range, seek, resize, sync, ioctl, map, flock, fcntl,
  duplicate, replace, close, close_range, fork, clone, futex, exit,
};
// clang-format on

// Positions after the six that a call can have. Their arguments are AT_FDCWD and 0.
inline constexpr uint8_t kWorkingDirectory = 6;
inline constexpr uint8_t kAbsent = 7;

// The positions of two arguments: a descriptor, and a path below it or an offset in it.
struct Operand {
  uint8_t descriptor = kAbsent;
  uint8_t detail = kAbsent;
};

struct SystemCall {
  Kind kind = Kind::none;
  Operand subject;
  uint8_t flags = kAbsent;  // a position too
  Operand target;
  bool about_link = false;  // as if it had AT_SYMLINK_NOFOLLOW

  [[nodiscard]] constexpr bool takes_path() const { return kind <= Kind::watch && subject.detail != kAbsent; }
  [[nodiscard]] constexpr bool looks_up() const { return kind >= Kind::stat && kind <= Kind::other_look_up; }
  [[nodiscard]] constexpr bool changes_file() const { return kind >= Kind::chmod && kind <= Kind::other_change; }
  [[nodiscard]] constexpr bool changes_names() const { return kind >= Kind::make_directory && kind <= Kind::symlink; }
};

// By number.
inline constexpr auto kTable = [] {
  std::array<SystemCall, kFileSetattr + 1> table{};
  table.fill({Kind::none});  // when it optimises, GCC 12 gives an entry that is never assigned zeros for its defaults
  const auto add = [&](std::initializer_list<long> numbers, SystemCall call) {
    for (const long number : numbers) table[number] = call;
  };
  const auto path = [](uint8_t name) { return Operand{kWorkingDirectory, name}; };
  const auto path_at = [](uint8_t directory) { return Operand{directory, static_cast<uint8_t>(directory + 1)}; };
  const auto fd = [](uint8_t position, uint8_t offset = kAbsent) { return Operand{position, offset}; };
  const auto on_link = [&](Kind kind) { return SystemCall{kind, path(0), kAbsent, {}, true}; };
  const auto add_three = [&](long by_path, long by_link, long by_descriptor, Kind kind) {
    table[by_path] = {kind, path(0)};
    table[by_link] = on_link(kind);
    table[by_descriptor] = {kind, fd(0)};
  };
  constexpr Operand kLinkText{kAbsent, 0};

  add({SYS_openat}, {Kind::open, path_at(0), 2});
  add({kOpenat2}, {Kind::open_how, path_at(0), 2});  // the flags are behind this pointer
  add({SYS_newfstatat}, {Kind::stat, path_at(0), 3});
  add({SYS_fstat}, {Kind::stat, fd(0)});
  add({SYS_statx}, {Kind::statx, path_at(0), 2});
  add({SYS_statfs}, {Kind::statfs, path(0)});
  add({SYS_fstatfs}, {Kind::statfs, fd(0)});
  add({SYS_faccessat}, {Kind::access, path_at(0)});
  add({kFaccessat2}, {Kind::access, path_at(0), 3});
  add({SYS_readlinkat}, {Kind::read_link, path_at(0)});
  add({SYS_execve}, {Kind::execute, path(0)});
  add({SYS_execveat}, {Kind::execute, path_at(0), 4});
  add({SYS_name_to_handle_at, kGetxattrat, kListxattrat, kFileGetattr}, {Kind::other_look_up, path_at(0)});
  add_three(SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, Kind::get_attribute);
  add_three(SYS_listxattr, SYS_llistxattr, SYS_flistxattr, Kind::list_attributes);
  add_three(SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, Kind::set_attribute);
  add_three(SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, Kind::remove_attribute);
  add({SYS_fchmod}, {Kind::chmod, fd(0)});
  add({SYS_fchmodat}, {Kind::chmod, path_at(0)});
  add({kFchmodat2}, {Kind::chmod, path_at(0), 3});
  add({SYS_fchown}, {Kind::chown, fd(0)});
  add({SYS_fchownat}, {Kind::chown, path_at(0), 4});
  add({SYS_utimensat}, {Kind::set_times, path_at(0), 3});
  add({SYS_truncate}, {Kind::truncate, path(0)});
  add({SYS_mknodat}, {Kind::make_node, path_at(0)});
  add({kSetxattrat, kRemovexattrat, kFileSetattr}, {Kind::other_change, path_at(0)});
  add({SYS_mkdirat}, {Kind::make_directory, path_at(0)});
  add({SYS_unlinkat}, {Kind::remove, path_at(0), 2});
  add({SYS_renameat}, {Kind::rename, path_at(0), kAbsent, path_at(2)});
  add({SYS_renameat2}, {Kind::rename, path_at(0), 4, path_at(2)});
  add({SYS_linkat}, {Kind::link, path_at(0), 4, path_at(2)});
  add({SYS_symlinkat}, {Kind::symlink, path_at(1), kAbsent, kLinkText});
  add({SYS_chdir}, {Kind::change_directory, path(0)});
  add({SYS_inotify_add_watch}, {Kind::watch, path(1)});

  add({SYS_getdents64}, {Kind::list, fd(0)});
  add({SYS_getcwd}, {Kind::get_working_directory});
  add({kIoUringSetup}, {Kind::make_ring});
  add({SYS_chroot, SYS_pivot_root, SYS_mount}, {Kind::mount});
  add({SYS_read, SYS_readv}, {Kind::read, fd(0)});
  add({SYS_pread64, SYS_preadv}, {Kind::read, fd(0, 3)});
  add({SYS_preadv2}, {Kind::read, fd(0, 3), 5});
  add({SYS_write}, {Kind::write, fd(0)});
  add({SYS_pwrite64}, {Kind::write, fd(0, 3)});
  add({SYS_writev}, {Kind::write_vector, fd(0)});
  add({SYS_pwritev}, {Kind::write_vector, fd(0, 3)});
  add({SYS_pwritev2}, {Kind::write_vector, fd(0, 3), 5});
  add({SYS_sendfile}, {Kind::splice, fd(1, 2), kAbsent, fd(0)});
  add({SYS_splice}, {Kind::splice, fd(0, 1), kAbsent, fd(2, 3)});
  add({SYS_copy_file_range}, {Kind::copy_range, fd(0, 1), kAbsent, fd(2, 3)});
  add({SYS_lseek}, {Kind::seek, fd(0)});
  add({SYS_ftruncate, SYS_fallocate}, {Kind::resize, fd(0)});
  add({SYS_fsync, SYS_fdatasync, SYS_sync_file_range}, {Kind::sync, fd(0)});
  add({SYS_ioctl}, {Kind::ioctl});  // its request says which files it is about
  add({SYS_mmap}, {Kind::map, fd(4)});
  add({SYS_flock}, {Kind::flock, fd(0)});
  add({SYS_fcntl}, {Kind::fcntl, fd(0)});
  add({SYS_dup}, {Kind::duplicate});
  add({SYS_dup3}, {Kind::replace});
  add({SYS_close}, {Kind::close});
  add({kCloseRange}, {Kind::close_range});
  add({SYS_clone}, {Kind::clone});
  add({SYS_futex}, {Kind::futex});
  add({SYS_exit_group}, {Kind::exit});

#ifdef __x86_64__  // AArch64 has only the forms that take a directory
  add({SYS_open}, {Kind::open, path(0), 1});
  add({SYS_creat}, {Kind::create, path(0)});
  add({SYS_stat}, {Kind::stat, path(0)});
  add({SYS_lstat}, on_link(Kind::stat));
  add({SYS_access}, {Kind::access, path(0)});
  add({SYS_readlink}, {Kind::read_link, path(0)});
  add({SYS_chmod}, {Kind::chmod, path(0)});
  add({SYS_chown}, {Kind::chown, path(0)});
  add({SYS_lchown}, on_link(Kind::chown));
  add({SYS_utime}, {Kind::set_seconds, path(0)});
  add({SYS_utimes}, {Kind::set_timevals, path(0)});
  add({SYS_futimesat}, {Kind::set_timevals, path_at(0)});
  add({SYS_mknod}, {Kind::make_node, path(0)});
  add({SYS_mkdir}, {Kind::make_directory, path(0)});
  add({SYS_rmdir}, {Kind::remove_directory, path(0)});
  add({SYS_unlink}, {Kind::remove, path(0)});
  add({SYS_rename}, {Kind::rename, path(0), kAbsent, path(1)});
  add({SYS_link}, {Kind::link, path(0), kAbsent, path(1)});
  add({SYS_symlink}, {Kind::symlink, path(1), kAbsent, kLinkText});
  add({SYS_getdents}, {Kind::old_list, fd(0)});
  add({SYS_dup2}, {Kind::replace});
  add({SYS_fork}, {Kind::fork});
#endif
  return table;
}();

// Of Kind::none for any number that is not listed.
constexpr SystemCall describe(unsigned long number) { return number < kTable.size() ? kTable[number] : SystemCall{}; }

}  // namespace sea::syscalls
