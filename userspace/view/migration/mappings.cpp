#include "view/migration/mappings.h"

#include <linux/falloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <optional>

#include "table/inode_map.h"
#include "view/migration/descriptor_swap.h"
#include "view/migration/descriptors.h"
#include "view/migration/growing_files.h"
#include "view/operations/updates.h"
#include "view/resolve/location.h"
#include "view/space.h"

namespace sea::view {
namespace {

// Spares allocators, which remap all the time, a look at /proc.
constinit std::atomic<bool> has_mapped_local_file{false};

struct SharedMapping {
  uint64_t inode;
  int protection;
  off_t offset;
};

// The shared mapping of a local file that takes exactly these addresses.
std::optional<SharedMapping> mapping_at(const Table& table, uintptr_t address, size_t size) {
  constexpr size_t kLargestPage = 64 << 10;
  std::optional<SharedMapping> found;
  for_each_line("/proc/self/maps", [&](std::string_view line) {
    const uint64_t start = take_number(line, 16);
    if (start != address) return start < address;
    line = after(line, 1);
    const uint64_t length = take_number(line, 16) - start;
    const std::string_view access = take_word(line);
    std::string_view offset = take_word(line);
    take_word(line);
    std::string_view inode = take_word(line);
    if (is_in_a_tier(table, after(line, std::min(line.find('/'), line.size()))) && length >= size &&
        length - size < kLargestPage && (access == "rw-s" || access == "r--s"))
      found = SharedMapping{take_number(inode), access[1] == 'w' ? PROT_READ | PROT_WRITE : PROT_READ,
                            static_cast<off_t>(take_number(offset, 16))};
    return false;
  });
  return found;
}

int64_t unfilled(const struct stat& status, int64_t end) {
  return std::min<int64_t>(end, status.st_size) - status.st_blocks * 512;
}

// In memory, setting space aside takes that much memory, and so does reading a hole through a mapping. On a disk
// neither costs anything, and nobody knows how much of the file the job will touch.
bool is_too_sparse_for(const Table& table, int tier, const struct stat& status, int64_t start, int64_t end) {
  constexpr int64_t kMostHolesInMemory = 256 << 20;
  return std::min(unfilled(status, end), end - start) > kMostHolesInMemory && is_in_memory(table, tier);
}

// Takes the space from the device, where other runs see that it is gone. What is never written still reads as a hole.
// False if the device is full.
bool set_aside_space(int fd, const struct stat& status, int64_t start, int64_t end) {
  end = std::min<int64_t>(end, status.st_size);
  if (end <= start || unfilled(status, end) <= 0) return true;
  const long result = sys::call(SYS_fallocate, fd, FALLOC_FL_KEEP_SIZE, start, end - start);
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, status.st_mtim}};
  sys::call(SYS_utimensat, fd, nullptr, times.data(), 0);
  return result != -ENOSPC && result != -EDQUOT;
}

void prepare_where_it_is(Table& table, int fd, int64_t start, int64_t end, bool writable) {
  struct stat status {};
  const int tier = tier_of_descriptor(table, fd, status);
  if (tier < 0) return;
  if (is_too_sparse_for(table, tier, status, start, end)) {
    make_room_for(table, fd, writable ? unfilled(status, end) : 0, SpaceNeed::not_memory);
    if (tier_of_descriptor(table, fd, status) < 0) return;
  }
  constexpr int kMostAttempts = 3;  // another run may take the room first
  for (int attempt = 0; writable && unfilled(status, end) > 0 && attempt < kMostAttempts; ++attempt) {
    const bool has_room = make_room_for(table, fd, unfilled(status, end), SpaceNeed::last_chance);
    if (tier_of_descriptor(table, fd, status) < 0) return;
    if (!has_room || set_aside_space(fd, status, start, end)) break;
  }
  if (writable) has_mapped_local_file = true;
  const Handle<Local> local = find_local(table, Identity::of(status));
  if (!local || table[local.ref].source.is_cache() || (!writable && table[local.ref].mapping.ever_mapped())) return;
  Transaction tx{table};
  if (!table.alive(local)) return;
  tx.edit(local.ref).mapping.map(writable);
  charge(tx, local.ref, status);
}

}  // namespace

// The file may move while this thread waits for the table's lock, as when another thread's write has filled the tier.
void prepare_mapping(Table& table, int fd, int64_t start, int64_t end, bool writable) {
  settle(table, fd, DescriptorUse::map);
  for (bool has_moved = true; has_moved;) {
    const uint32_t migrations = table.header().migrations;
    prepare_where_it_is(table, fd, start, end, writable);
    Identity prepared;
    Identity now;
    if (table.header().migrations == migrations || !quick_identity(fd, prepared)) break;
    catch_up(table);
    has_moved = quick_identity(fd, now) && now != prepared;
  }
  catch_up(table);
}

void prepare_resize(Table& table, int fd, int64_t size) {
  struct stat status {};
  if (!has_mapped_local_file || tier_of_descriptor(table, fd, status) < 0 || size <= status.st_size) return;
  const Handle<Local> local = find_local(table, Identity::of(status));
  if (local && table[local.ref].mapping.is_writable())
    make_room_for(table, fd, size - status.st_blocks * 512, SpaceNeed::foreseen);
}

void prepare_remapping(Table& table, void* address, size_t old_size, size_t new_size) {
  if (!has_mapped_local_file || new_size <= old_size || old_size == 0) return;
  const std::optional<SharedMapping> mapping = mapping_at(table, reinterpret_cast<uintptr_t>(address), old_size);
  if (!mapping) return;
  // Closing a descriptor of our own would drop the job's POSIX locks, so one of the job's is needed.
  int fd = -1;
  struct stat status {};
  for_each_descriptor([&](int candidate) {
    Identity real;
    if (quick_identity(candidate, real) && real.inode == mapping->inode &&
        tier_of_descriptor(table, candidate, status) >= 0 && (sys::fcntl(candidate, F_GETFL) & O_ACCMODE) == O_RDWR)
      fd = candidate;
  });
  const int64_t end = mapping->offset + static_cast<int64_t>(std::min<size_t>(new_size, INT64_MAX / 4));
  const int tier = fd >= 0 ? tier_of_descriptor(table, fd, status) : -1;
  if (tier < 0) return;
  if (!is_too_sparse_for(table, tier, status, mapping->offset, end) && has_room_for(table, fd, unfilled(status, end)) &&
      set_aside_space(fd, status, mapping->offset, end))
    return;
  const SignalsHeld signals;
  if (sys::call(SYS_mmap, address, old_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) < 0) return;
  prepare_mapping(table, fd, mapping->offset, end, true);
  sys::call(SYS_mmap, address, old_size, mapping->protection, MAP_SHARED | MAP_FIXED, fd, mapping->offset);
}

}  // namespace sea::view
