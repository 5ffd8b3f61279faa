// Calls that ask about a file: stat, access and readlink.
#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>

#include "intercept/libc/calls.h"
#include "intercept/libc/growth.h"
#include "support/fd.h"
#include "table/areas.h"
#include "table/inode_map.h"
#include "view/operations/attributes.h"
#include "view/resolve/mount.h"

namespace sea::preload {
namespace {

using view::Location;

timespec from_statx(const statx_timestamp& time) { return {time.tv_sec, time.tv_nsec}; }
void to_statx(statx_timestamp& out, const timespec& time) {
  out.tv_sec = time.tv_sec;
  out.tv_nsec = static_cast<uint32_t>(time.tv_nsec);
}

// Those in which the view may differ from the kernel.
void copy_presented_fields(const struct stat& plain, struct statx& out) {
  out.stx_dev_major = major(plain.st_dev);
  out.stx_dev_minor = minor(plain.st_dev);
  out.stx_ino = plain.st_ino;
  out.stx_mode = static_cast<uint16_t>(plain.st_mode);
  out.stx_nlink = static_cast<uint32_t>(plain.st_nlink);
  out.stx_uid = plain.st_uid;
  out.stx_gid = plain.st_gid;
  out.stx_size = plain.st_size;
  out.stx_blocks = plain.st_blocks;
  to_statx(out.stx_atime, plain.st_atim);
  to_statx(out.stx_mtime, plain.st_mtim);
  to_statx(out.stx_ctime, plain.st_ctim);
}

void show_base_mount(const view::Table& table, uint64_t device, struct statx& status) {
  if ((status.stx_mask & kHasMountId) == 0) return;
  if (const view::Base* base = view::root_on(table, device))
    std::memcpy(reinterpret_cast<char*>(&status) + kMountIdOffset, &base->mount_id, sizeof base->mount_id);
}

void convert(const struct stat& plain, struct statx& out) {
  out = {};
  out.stx_mask = STATX_BASIC_STATS;
  out.stx_blksize = static_cast<uint32_t>(plain.st_blksize);
  out.stx_rdev_major = major(plain.st_rdev);
  out.stx_rdev_minor = minor(plain.st_rdev);
  copy_presented_fields(plain, out);
}

// As glibc does where the kernel has no statx.
Handled emulate_statx(At path, int flags, struct statx& out) {
  if ((flags & ~(AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_SYMLINK_NOFOLLOW)) != 0) return -EINVAL;
  struct stat plain {};
  if (const Handled result = calls::stat(path, &plain, flags); result != 0) return result;
  convert(plain, out);
  return 0;
}

// For a stat that went to the next definition, or to the kernel where libc has no such name.
template <Symbol Name, class... Args>
int finish_stat(At path, struct stat* status, int flags, Args... args) {
  const Handled result = calls::stat(path, status, flags);
  if (result) return static_cast<int>(answer(*result));
  static constinit std::atomic<bool> missing{false};
  auto* const function = missing ? nullptr : next<Name, int(Args...)>();
  if (function == nullptr) missing = true;
  const int outcome = function != nullptr ? function(args...) : answer(sys::stat(path.dir, path.path, *status, flags));
  if (outcome == 0) calls::present(status);
  return outcome;
}

long check_access(At path, int how, int flags) {
  if (flags != 0) {
    const long result = sys::call(syscalls::kFaccessat2, path.dir, path.path, how, flags);
    if (result != -ENOSYS && result != -EPERM) return result;
    struct stat status {};
    if ((flags & AT_SYMLINK_NOFOLLOW) != 0 && sys::stat(path.dir, path.path, status) == 0 && S_ISLNK(status.st_mode))
      return 0;
  }
  // A job's real and effective users are the same, or it would have left the run.
  return sys::call(SYS_faccessat, path.dir, path.path, how);
}

// Whether a descriptor's link in /proc, which has no permission for others, is to a file that the base has yet to
// remove.
bool leads_to_tombstone(view::Table& run, At link, std::string_view text) {
  struct stat status {};
  return !text.ends_with(view::kDeleted) && sys::stat(link.dir, link.path, status) == 0 &&
         (status.st_mode & 077) == 0 && sys::stat(link.dir, link.path, status, 0) == 0 && view::present(run, status) &&
         status.st_nlink == 0;
}

bool is_in_proc(At link) {
  const Fd itself{sys::open(link.dir, link.path, O_PATH | O_NOFOLLOW | O_CLOEXEC)};
  struct statfs device {};
  return sys::call(SYS_fstatfs, itself.get(), &device) == 0 && device.f_type == PROC_SUPER_MAGIC;
}

// The links in /proc give away where a file really is. Nothing past the result may reach the caller's buffer.
long read_outside_link(At link, char* target, size_t size) {
  const Pooled<PathText> real;
  const long length = sys::readlink(link.dir, link.path, real->data(), PathText::capacity());
  if (length < 0 || target == nullptr) return length < 0 ? length : -EFAULT;
  std::string_view text{real->data(), static_cast<size_t>(length)};
  const Pooled<PathText> shown;
  view::Table& run = *current_run();
  struct stat file {};
  if (view::path_in_view(run, text, *shown)) {
    text = shown->view();
  } else if (view::is_in_a_tier(run, text) && sys::stat(link.dir, link.path, file, 0) == 0 && file.st_nlink == 0) {
    view::describe_orphan(run, view::Identity::of(file), *shown);
    text = shown->view();
  }
  if (starts_with(text, "/") && text.data() == real->data() && leads_to_tombstone(run, link, text)) {
    shown->clear();
    text = (*shown << text << view::kDeleted).view();
  }
  if (shown->overflowed()) return -ENAMETOOLONG;
  if (view::has_mount(run)) {
    if (shown->size() == 0) *shown << text;
    if (view::show_in_mount(run, *shown) && is_in_proc(link)) text = shown->view();
  }
  size = std::min(size, text.size());
  std::memcpy(target, text.data(), size);
  return static_cast<long>(size);
}

}  // namespace

void calls::present(struct stat* status) {
  if (view::Table* run = current_run()) view::present(*run, *status);
}

void calls::present(struct statx* status) {
  view::Table* run = current_run();
  struct stat plain {};
  plain.st_dev = makedev(status->stx_dev_major, status->stx_dev_minor);
  plain.st_ino = status->stx_ino;
  plain.st_mode = status->stx_mode;
  plain.st_nlink = status->stx_nlink;
  plain.st_uid = status->stx_uid;
  plain.st_gid = status->stx_gid;
  plain.st_size = static_cast<off_t>(status->stx_size);
  plain.st_blocks = static_cast<blkcnt_t>(status->stx_blocks);
  plain.st_atim = from_statx(status->stx_atime);
  plain.st_mtim = from_statx(status->stx_mtime);
  plain.st_ctim = from_statx(status->stx_ctime);
  const dev_t real_device = plain.st_dev;
  if (run == nullptr || !view::present(*run, plain)) return;
  copy_presented_fields(plain, *status);
  if (plain.st_dev != real_device) show_base_mount(*run, plain.st_dev, *status);
}

Handled calls::stat(At path, struct stat* status, int flags) {
  if (names_descriptor(path, flags)) return before_use(), std::nullopt;
  const auto query = [&](At real) {
    const long result = sys::call(SYS_newfstatat, real.dir, real.path, status, flags);
    if (result == 0) present(status);
    return result;
  };
  const auto recall = [&](const struct stat& known) -> long {
    if (status == nullptr) return -EFAULT;
    return present(&(*status = known)), 0;
  };
  return route(
      {SYS_statx, path}, follow_for(flags), [&](Location& at) { return view::inspect_status(at, query, recall); },
      query);
}

Handled calls::statx(At path, int flags, unsigned mask, struct statx* status) {
  if (names_descriptor(path, flags)) return before_use(), std::nullopt;
  const auto query = [&](At real) {
    const long result = sys::call(SYS_statx, real.dir, real.path, flags, mask | STATX_INO, status);
    if (result == 0) present(status);
    return result;
  };
  const auto recall = [&](const struct stat& known) -> long {
    if (status == nullptr) return -EFAULT;
    convert(known, *status);
    status->stx_mask |= kHasMountId;
    show_base_mount(*current_run(), known.st_dev, *status);
    return present(status), 0;
  };
  return route(
      {SYS_statx, path}, follow_for(flags), [&](Location& at) { return view::inspect_status(at, query, recall); },
      query);
}

Handled calls::access(At path, int how, int flags) {
  const auto check = [&](At real) { return check_access(real, how, flags); };
  return route(
      {SYS_faccessat, path}, follow_for(flags), [&](Location& at) { return view::check_access(at, how, check); },
      check);
}

Handled calls::readlink(At path, char* target, size_t size) {
  if (!in_run() || size == 0) return std::nullopt;
  const auto outside = [&](At real) { return read_outside_link(real, target, size); };
  const Handled result = route(
      {SYS_readlinkat, path}, view::Follow::no,
      [&](Location& at) -> view::Result {
        if (at.node.kind != view::Kind::none && at.node.kind != view::Kind::symlink) {
          return at.trailing_slash && at.node.kind != view::Kind::directory ? -ENOTDIR : -EINVAL;
        }
        return view::inspect(at, [&](At real) { return sys::readlink(real.dir, real.path, target, size); });
      },
      outside);
  return result ? result : outside(path);
}

SEA_WRAP(int, stat, (const char* path, struct stat* status)) {
  return finish_stat<"stat">(here(path), status, 0, path, status);
}
SEA_ALIAS(stat64, stat);
SEA_WRAP(int, lstat, (const char* path, struct stat* status)) {
  return finish_stat<"lstat">(here(path), status, AT_SYMLINK_NOFOLLOW, path, status);
}
SEA_ALIAS(lstat64, lstat);
SEA_WRAP(int, fstat, (int fd, struct stat* status)) {
  return finish_stat<"fstat">(calls::descriptor(fd), status, AT_EMPTY_PATH, fd, status);
}
SEA_ALIAS(fstat64, fstat);
SEA_WRAP(int, fstatat, (int dir, const char* path, struct stat* status, int flags)) {
  return finish_stat<"fstatat">({dir, path}, status, flags, dir, path, status, flags);
}
SEA_ALIAS(fstatat64, fstatat);

// Before glibc 2.33. On 64-bit systems every version of the structure is the kernel's.
SEA_WRAP(int, __xstat, (int version, const char* path, struct stat* status)) {
  return finish_stat<"__xstat">(here(path), status, 0, version, path, status);
}
SEA_ALIAS(__xstat64, __xstat);
SEA_WRAP(int, __lxstat, (int version, const char* path, struct stat* status)) {
  return finish_stat<"__lxstat">(here(path), status, AT_SYMLINK_NOFOLLOW, version, path, status);
}
SEA_ALIAS(__lxstat64, __lxstat);
SEA_WRAP(int, __fxstat, (int version, int fd, struct stat* status)) {
  return finish_stat<"__fxstat">(calls::descriptor(fd), status, AT_EMPTY_PATH, version, fd, status);
}
SEA_ALIAS(__fxstat64, __fxstat);
SEA_WRAP(int, __fxstatat, (int version, int dir, const char* path, struct stat* status, int flags)) {
  return finish_stat<"__fxstatat">({dir, path}, status, flags, version, dir, path, status, flags);
}
SEA_ALIAS(__fxstatat64, __fxstatat);

SEA_WRAP(int, statx, (int dir, const char* path, int flags, unsigned mask, struct statx* status)) {
  Handled result = calls::statx({dir, path}, flags, mask, status);
  if (result == -ENOSYS) result = emulate_statx({dir, path}, flags, *status);
  const int outcome = or_next<"statx">(result, dir, path, flags, mask, status);
  if (!result && outcome == 0) calls::present(status);
  return outcome;
}

SEA_WRAP(int, access, (const char* path, int how)) {
  return or_next<"access">(calls::access(here(path), how, 0), path, how);
}
SEA_WRAP(int, eaccess, (const char* path, int how)) {
  return or_next<"eaccess">(calls::access(here(path), how, AT_EACCESS), path, how);
}
SEA_ALIAS(euidaccess, eaccess);
SEA_WRAP(int, faccessat, (int dir, const char* path, int how, int flags)) {
  return or_next<"faccessat">(calls::access({dir, path}, how, flags), dir, path, how, flags);
}

SEA_WRAP(ssize_t, readlink, (const char* path, char* target, size_t size)) {
  return or_next<"readlink", ssize_t>(calls::readlink(here(path), target, size), path, target, size);
}
SEA_WRAP(ssize_t, readlinkat, (int dir, const char* path, char* target, size_t size)) {
  return or_next<"readlinkat", ssize_t>(calls::readlink({dir, path}, target, size), dir, path, target, size);
}
SEA_WRAP(ssize_t, __readlink_chk, (const char* path, char* target, size_t size, size_t room)) {
  return or_next<"__readlink_chk", ssize_t>(size > room ? std::nullopt : calls::readlink(here(path), target, size),
                                            path, target, size, room);
}
SEA_WRAP(ssize_t, __readlinkat_chk, (int dir, const char* path, char* target, size_t size, size_t room)) {
  return or_next<"__readlinkat_chk", ssize_t>(size > room ? std::nullopt : calls::readlink({dir, path}, target, size),
                                              dir, path, target, size, room);
}

}  // namespace sea::preload
