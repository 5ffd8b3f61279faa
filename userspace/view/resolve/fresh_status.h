#pragma once

#include <sys/sysmacros.h>

#include "support/path.h"
#include "support/sys.h"

namespace sea::view {

// lstat, with one of statx's AT_STATX_ flags. An empty path stands for the descriptor.
inline int stat_synced(At at, struct stat& out, int sync) {
  constexpr int kHow = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
  struct statx found {};
  const int error = sys::status(SYS_statx, at.dir, at.path, kHow | AT_NO_AUTOMOUNT | sync, STATX_BASIC_STATS, &found);
  if (error == -ENOSYS || error == -EPERM) return sys::stat(at.dir, at.path, out, kHow);  // an old kernel or sandbox
  if (error != 0) return error;
  const auto time = [](const statx_timestamp& stamp) { return timespec{stamp.tv_sec, stamp.tv_nsec}; };
  out = {};
  out.st_dev = makedev(found.stx_dev_major, found.stx_dev_minor);
  out.st_ino = found.stx_ino;
  out.st_mode = found.stx_mode;
  out.st_nlink = found.stx_nlink;
  out.st_uid = found.stx_uid;
  out.st_gid = found.stx_gid;
  out.st_size = static_cast<off_t>(found.stx_size);
  out.st_blocks = static_cast<blkcnt_t>(found.stx_blocks);
  out.st_atim = time(found.stx_atime);
  out.st_mtim = time(found.stx_mtime);
  out.st_ctim = time(found.stx_ctime);
  return 0;
}

// lstat, answered by the base's server. An NFS client would answer from a cache that can be a minute old, so this comes
// before anything that would hide or destroy another node's work.
inline int stat_afresh(At at, struct stat& out) { return stat_synced(at, out, AT_STATX_FORCE_SYNC); }

}  // namespace sea::view
