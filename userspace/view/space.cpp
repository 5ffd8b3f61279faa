#include "view/space.h"

#include <algorithm>

#include "view/clients.h"
#include "view/usage.h"

namespace sea::view {

int64_t room_in(const Table& table, size_t index, int64_t credit) {
  constexpr uint64_t kSpareInodes = 64;
  const Tier& tier = table.settings().tiers[index];
  const int64_t in_budget = table.header().budget[index] - table.state().used[index] + credit;
  struct statfs device {};
  if (sys::call(SYS_statfs, table[tier.path].data(), &device) != 0) return 0;
  if (device.f_files != 0 && device.f_ffree < kSpareInodes) return 0;
  if (device.f_blocks == 0) return in_budget;  // a tmpfs with no size
  return std::min(in_budget, static_cast<int64_t>(device.f_bavail * device.f_bsize) - tier.margin);
}

std::optional<uint8_t> tier_with_room(const Table& table, int64_t bytes, size_t first) {
  for (size_t tier = first; tier < table.settings().tier_count; ++tier) {
    if (room_in(table, tier) > bytes) return static_cast<uint8_t>(tier);
  }
  return {};
}

bool request_table_space(Table& table, int requests) {
  constexpr int kRequestsForSpace = 2;
  constexpr int64_t kRoomWanted = 1 << 20;
  if (requests > kRequestsForSpace) return false;
  ask(table, requests < kRequestsForSpace ? RequestType::make_room : RequestType::give_up_table, {}, kRoomWanted);
  return true;
}

void charge(Transaction& tx, Ref<Local> ref, const struct stat& status) {
  const int64_t size = std::max<int64_t>(status.st_blocks * 512, tx[ref].mapped ? status.st_size : 0);
  if (size == tx[ref].charged) return;
  Local& local = tx.edit(ref);
  State& state = tx.edit_state();
  state.used[local.tier] += size - local.charged;
  if (!local.is_copy) grow_footprint(tx, size - local.charged);
  local.charged = size;
  Report& report = tx.table().header().report;
  if (state.used[local.tier] > report.peak[local.tier]) report.peak[local.tier] = state.used[local.tier];
}

void measure(Transaction& tx, Ref<Local> ref) {
  if (tx[ref].kind != Kind::file) return;
  struct stat status {};
  const TierPath path = path_in_tier(tx.table(), tx.table().handle(ref), tx[ref].tier, Kind::file);
  if (sys::stat(AT_FDCWD, path.c_str(), status) == 0) charge(tx, ref, status);
}

void note_written(Transaction& tx, Ref<Local> local) {
  const Handle<Local> previous = tx.table().state().last_written;
  if (previous.ref != local && tx.table().alive(previous)) measure(tx, previous.ref);
  tx.edit_state().last_written = tx.table().handle(local);
}

}  // namespace sea::view
