#include "view/space.h"

#include <linux/magic.h>

#include <algorithm>

#include "table/tree.h"
#include "view/clients.h"
#include "view/usage.h"

namespace sea::view {
namespace {

void charge_bytes(Transaction& tx, Ref<Local> ref, int64_t allocated, int64_t length) {
  const int64_t copies = tx[ref].source.is_patching() ? 2 : 1;  // with its original
  const int64_t size = copies * std::max(allocated, tx[ref].mapping.is_writable() ? length : 0);
  if (size == tx[ref].charged) return;
  Local& local = tx.edit(ref);
  State& state = tx.edit_state();
  state.used[local.tier] += size - local.charged;
  if (!local.source.is_cache()) grow_footprint(tx, size - local.charged);
  local.charged = size;
  Report& report = tx.table().header().report;
  if (state.used[local.tier] > report.peak[local.tier]) report.peak[local.tier] = state.used[local.tier];
}

}  // namespace

int64_t room_in(const Table& table, size_t index, int64_t credit) {
  constexpr uint64_t kSpareInodes = 64;
  const Tier& tier = table.settings().tiers[index];
  const int64_t in_budget = table.header().budget[index] - table.state().used[index] + credit;
  struct statfs device {};
  if (sys::call(SYS_statfs, table.tier_directory(index).c_str(), &device) != 0) return 0;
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

bool is_in_memory(const Table& table, size_t tier) {
  struct statfs device {};
  return sys::call(SYS_statfs, table.tier_directory(tier).c_str(), &device) == 0 &&
         (device.f_type == TMPFS_MAGIC || device.f_type == RAMFS_MAGIC);
}

void await_room_on_base(Table& table, Handle<Entry> entry) {
  if (!table.state().has_given_up_much()) return;
  const int64_t given_up = std::exchange(Transaction{table}.edit_state().bytes_given_up, 0);
  const Base& base = table.settings().bases[table.read([&] { return base_of(table, entry.ref); })];
  struct statfs device {};
  if (sys::call(SYS_statfs, table[base.path].data(), &device) == 0 && device.f_blocks > 0 &&
      static_cast<int64_t>(device.f_bavail) < given_up / std::max<int64_t>(device.f_bsize, 1))
    ask(table, RequestType::flush_in_order);
}

bool request_table_space(Table& table, int requests) {
  constexpr int kRequestsForSpace = 2;
  constexpr int64_t kRoomWanted = 1 << 20;
  if (requests > kRequestsForSpace) return false;
  send_request(table,
               {requests < kRequestsForSpace ? RequestType::make_room : RequestType::give_up_table, {}, kRoomWanted});
  return true;
}

void charge(Transaction& tx, Ref<Local> ref, const struct stat& status) {
  charge_bytes(tx, ref, status.st_blocks * 512, status.st_size);
}

int64_t Measurements::add(Handle<Local> local) {
  const TierFile file = table_.read([&] {
    return table_.alive(local) ? TierFile{local, table_[local.ref].tier, table_[local.ref].kind} : TierFile{};
  });
  struct stat status {};
  if (file.kind != Kind::file ||
      sys::stat(AT_FDCWD, path_in_tier(table_, local, file.tier, file.kind).c_str(), status) != 0)
    return 0;
  taken_[count_++ % taken_.size()] = {file, status.st_blocks * 512, status.st_size};
  return status.st_blocks * 512;
}

void Measurements::add_leaving(Handle<Local> local) {
  constexpr int64_t kWorthALook = 64 << 10;
  if (add(local) >= kWorthALook && table_.state().last_written != local) add_last_written();
}

void Measurements::charge(Transaction& tx) const {
  for (size_t index = 0; index < std::min(count_, taken_.size()); ++index) {
    const auto& [file, allocated, size] = taken_[index];
    if (table_.alive(file.local) && tx[file.local.ref].tier == file.tier)
      charge_bytes(tx, file.local.ref, allocated, size);
  }
}

}  // namespace sea::view
