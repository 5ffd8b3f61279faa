// Calls that allocate a file's blocks, or give them up. None may fail because a tier is full.
#include <linux/falloc.h>

#include "intercept/libc/calls.h"
#include "intercept/libc/growth.h"
#include "view/clients.h"
#include "view/operations/attributes.h"
#include "view/operations/updates.h"

namespace sea::preload {
namespace {

void before_allocating(int fd, off_t size) {
  before_use();
  if (size > 0 && in_run()) view::make_room_for(*current_run(), fd, size, view::SpaceNeed::foreseen);
}

long allocate_with_room(int fd, int mode, off_t offset, off_t size) {
  before_allocating(fd, (mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE)) != 0 ? 0 : size);
  const int saved = errno;
  const auto attempt = [&] { return answer(sys::call(SYS_fallocate, fd, mode, offset, size)) == 0; };
  const long result = attempt() || (rescue(fd, size) && attempt()) ? 0 : -errno;
  errno = saved;
  return result;
}

// For a file that must stay in its tier, because it is mapped or locked or has no name.
long rearrange_in_tier(view::Table& table, int fd, int mode, off_t offset, off_t size) {
  if ((mode & ~FALLOC_FL_KEEP_SIZE) == FALLOC_FL_ZERO_RANGE) {
    const long error = allocate_with_room(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size);
    return error != 0 ? error : allocate_with_room(fd, mode & FALLOC_FL_KEEP_SIZE, offset, size);
  }
  // Bytes change places, so a copy that is under way would mix two versions, as after a truncation.
  return view::truncate_descriptor(table, fd, 0, [&] { return allocate_with_room(fd, mode, offset, size); });
}

}  // namespace

Handled calls::allocate(int fd, int mode, off_t offset, off_t size) {
  view::Table* run = current_run();
  const auto is_in_a_tier = [&] {
    struct stat status {};
    before_use();
    return view::tier_of_descriptor(*run, fd, status) >= 0;
  };
  if (run != nullptr) view::settle(*run, fd, view::DescriptorUse::resize);
  if (run == nullptr || !is_in_a_tier()) return std::nullopt;
  if ((mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE)) == 0 || (sys::fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
    return allocate_with_room(fd, mode, offset, size);
  // Which other modes there are, and at which offsets, depends on the file system. So the base is left to answer.
  if (const view::Handle<view::Entry> name = view::entry_of_descriptor(*run, fd)) view::flush_and_evict(*run, name);
  return is_in_a_tier() ? Handled{rearrange_in_tier(*run, fd, mode, offset, size)} : std::nullopt;
}

SEA_WRAP(int, fallocate, (int fd, int mode, off_t offset, off_t size)) {
  return or_next<"fallocate">(calls::allocate(fd, mode, offset, size), fd, mode, offset, size);
}
SEA_ALIAS(fallocate64, fallocate);

SEA_WRAP(int, posix_fallocate, (int fd, off_t offset, off_t size)) {
  if (view::Table* run = current_run()) view::settle(*run, fd, view::DescriptorUse::resize);
  before_allocating(fd, size);
  return call_next<"posix_fallocate">(fd, offset, size);
}
SEA_ALIAS(posix_fallocate64, posix_fallocate);

}  // namespace sea::preload
