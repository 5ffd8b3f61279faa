// Calls that allocate a file's blocks, or give them up. None may fail because a tier is full.
#include <linux/falloc.h>

#include "intercept/libc/calls.h"
#include "intercept/libc/growth.h"

namespace sea::preload {
namespace {

void before_allocating(int fd, off_t size) {
  before_use();
  if (size > 0 && in_run()) view::make_room_for(*current_run(), fd, size, view::SpaceNeed::foreseen);
}

}  // namespace

SEA_WRAP(int, fallocate, (int fd, int mode, off_t offset, off_t size)) {
  before_allocating(fd, (mode & FALLOC_FL_PUNCH_HOLE) != 0 ? 0 : size);
  const int result = call_next<"fallocate">(fd, mode, offset, size);
  return result != 0 && rescue(fd, size) ? call_next<"fallocate">(fd, mode, offset, size) : result;
}
SEA_ALIAS(fallocate64, fallocate);

SEA_WRAP(int, posix_fallocate, (int fd, off_t offset, off_t size)) {
  before_allocating(fd, size);
  return call_next<"posix_fallocate">(fd, offset, size);
}
SEA_ALIAS(posix_fallocate64, posix_fallocate);

}  // namespace sea::preload
