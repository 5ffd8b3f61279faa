#include "view/migration/growing_files.h"

#include <algorithm>
#include <optional>

#include "table/inode_map.h"
#include "view/clients.h"
#include "view/migration/descriptor_swap.h"
#include "view/migration/descriptors.h"
#include "view/migration/locks.h"
#include "view/space.h"

namespace sea::view {
namespace {

// After a request that could not be met, there is no point in asking again at once.
constinit std::atomic<Nanoseconds> quiet_until{0};
// What this process may still scatter before it measures its files.
constinit std::atomic<int64_t> until_measuring{1 << 20};

// Gives what the tier is charged for the file. A mapped file has paid in advance, and one with no name pays nothing.
int64_t measure(Table& table, const struct stat& status) {
  const Handle<Local> local = find_local(table, Identity::of(status));
  if (!local) return 0;
  if (table[local.ref].charged == status.st_blocks * 512 && !table[local.ref].mapping.is_writable())
    return status.st_blocks * 512;
  Transaction tx{table};
  if (!table.alive(local) || tx[local.ref].real != Identity::of(status)) return 0;
  charge(tx, local.ref, status);
  return tx[local.ref].charged;
}

bool fits(Table& table, int tier, const struct stat& status, int64_t bytes) {
  constexpr int64_t kTooSmallToMatter = 256 << 10;  // the tier's margin covers one such file, but not many
  const int64_t taken = status.st_blocks * 512;
  const int64_t room = room_in(table, tier, measure(table, status) - taken);
  return room >= bytes || (taken + bytes < kTooSmallToMatter && room > -kTooSmallToMatter);
}

bool ask_for_room(Table& table, int fd, const Request& request) {
  Identity real;
  if ((request.need == SpaceNeed::foreseen && sys::now() < quiet_until) || !quick_identity(fd, real)) return false;
  std::optional<LockCarrier> carrier;
  if (holds_locks(real)) carrier.emplace(table);
  const int error = send_request(table, request, path_for_mover(table, fd).view()).error;
  if (error != 0) quiet_until = sys::now() + kSecond;
  if (carrier) swap_with_locks(table);
  carrier.reset();
  catch_up(table);
  return error == 0;
}

// What this process has open to write in one tier.
struct OpenInTier {
  int largest = -1;  // of those that can move
  int64_t largest_size = 0;
  int64_t uncounted = 0;

  void add(Table& table, int fd, const struct stat& status) {
    const int64_t size = status.st_blocks * 512;
    if (measure(table, status) == 0) uncounted += size;
    if (size <= largest_size || table[find_local(table, Identity::of(status)).ref].mapping.is_writable()) return;
    largest = fd;
    largest_size = size;
  }
};

// Gives the bytes that may be written before the next time: a small part of the room, since other processes are taking
// theirs, but enough to pay for a look at this many descriptors. 0 if a file has moved, which may not be enough.
int64_t measure_open_files(Table& table) {
  std::array<OpenInTier, kMaxTiers> tiers{};
  int64_t descriptors = 0;
  for_each_descriptor([&](int fd) {
    ++descriptors;
    struct stat status {};
    const int tier = (sys::fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY ? tier_of_descriptor(table, fd, status) : -1;
    if (tier >= 0) tiers[tier].add(table, fd, status);
  });
  int64_t allowance = (16 << 20) + descriptors * (256 << 10);
  for (size_t tier = 0; tier < table.settings().tier_count; ++tier) {
    const OpenInTier& open = tiers[tier];
    if (open.largest < 0) continue;
    const int64_t room = room_in(table, tier, -open.uncounted);
    const Request request{.type = RequestType::spill_open_file, .uncounted = open.uncounted};
    struct stat status {};
    if (room < 0 && ask_for_room(table, open.largest, request) &&
        tier_of_descriptor(table, open.largest, status) != static_cast<int>(tier))
      return 0;
    allowance = std::min(allowance, room / 16);
  }
  return std::max(allowance, (descriptors + 1) << 10);
}

}  // namespace

bool has_room_for(Table& table, int fd, int64_t bytes) {
  struct stat status {};
  const int tier = tier_of_descriptor(table, fd, status);
  return tier < 0 || fits(table, tier, status, bytes);
}

bool make_room_for(Table& table, int fd, int64_t bytes, SpaceNeed need) {
  struct stat status {};
  const int tier = tier_of_descriptor(table, fd, status);
  if (tier < 0) return false;
  const bool has_room =
      (fits(table, tier, status, bytes) && (need == SpaceNeed::foreseen || need == SpaceNeed::last_chance)) ||
      ask_for_room(table, fd, {.type = RequestType::spill_open_file, .bytes = bytes, .need = need});
  catch_up(table);
  return has_room;
}

void note_scattered_writes(Table& table, int64_t bytes) {
  if ((until_measuring -= bytes) > 0) return;
  int64_t allowance = 0;
  while (allowance == 0) allowance = measure_open_files(table);
  until_measuring = allowance;
}

}  // namespace sea::view
