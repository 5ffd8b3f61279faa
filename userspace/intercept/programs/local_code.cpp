#include "intercept/programs/local_code.h"

#include <bitset>

#include "table/transaction.h"
#include "view/busy_programs.h"
#include "view/operations/open.h"
#include "view/pass_through.h"
#include "view/peers.h"
#include "view/read_cache.h"
#include "view/resolve/mount.h"

namespace sea::view {
namespace {

constexpr long kNeedsFlush = -ENOSYS;

// The inodes of the code in this process, by their last bits, so that a thousand libraries do not each cost a reading
// of /proc. It is read again once the base's copy of a local file has been loaded. The loader's lock guards it.
constinit std::optional<std::bitset<1024>> loaded_inodes;

// The loader knows a file by its inode. Given the other copy of one that it has, it would load the library twice.
bool has_loaded_from_base(const Location& at) {
  const Table& table = at.table;
  const Entry entry = at.table.read([&] { return table[at.node.entry.ref]; });
  if (!entry.state.is_flushed()) return false;
  if (!loaded_inodes) {
    auto& inodes = loaded_inodes.emplace();
    has_code("self", [&](uint64_t inode, std::string_view) { return inodes[inode % inodes.size()] = true, false; });
  }
  const auto is_named = [&](std::string_view name) {
    Ref<Entry> link = table[at.node.local.ref].first_name;
    for (int step = 0; link && table[table[link].name] != name && step < kLongestChain; ++step)
      link = table[link].next_name;
    return static_cast<bool>(link);
  };
  return (*loaded_inodes)[entry.version.inode % loaded_inodes->size()] &&
         has_code("self", [&](uint64_t inode, std::string_view name) {
           return inode == entry.version.inode && at.table.read([&] { return is_named(name); });
         });
}

bool has_loaded_from_tier(const Location& at) {
  const TierPath path = tier_path(at);
  return at.table[at.node.local.ref].mapping.ever_mapped() &&
         has_code("self", [&](uint64_t, std::string_view name) { return name == last_component(path.view()); });
}

Result open_real_file(Location& at, int flags) {
  return on_base(at, [&](At real) -> long { return sys::open(real.dir, real.path, flags); });
}

Result open_library(Location& at, int flags) {
  if (!at.managed) return open_real_file(at, flags);
  if (at.node.kind == Kind::none) return -ENOENT;
  if (at.node.kind != Kind::file || at.trailing_slash || at.is_remote()) return kNeedsFlush;
  if (!at.node.local) {
    const Result copy = at.table.settings().keeps_reads ? open_cached_library(at, flags) : kUseBase;
    if (copy != kUseBase) return copy;
    const Result error = note_opened(at, false);
    return error != 0 ? error : open_real_file(at, flags);
  }
  if (has_loaded_from_base(at)) return open_real_file(at, flags);
  const bool is_loaded_here = loads_libraries_locally(at.table)
                                  ? may_run_from_tier(at) && keep_for_mapping(at.table, at.node.local)
                                  : has_loaded_from_tier(at);
  return is_loaded_here ? open(at, flags, 0) : kNeedsFlush;
}

}  // namespace

bool runs_code_locally(const Table& table) {
  return !table.state().writes_through() && table.settings().gathers_changes && !table.is_in_container() &&
         !has_mount(table);
}

bool loads_libraries_locally(const Table& table) {
#ifdef __x86_64__
  return runs_code_locally(table) && !has_peers(table);
#else
  return static_cast<void>(table), false;  // the trap leaves the loader's code as it is
#endif
}

bool may_run_from_tier(const Location& at) {
  const Table& table = at.table;
  return at.table.read([&] {
    return !table[at.node.local.ref].update && table.settings().tiers[at.node.tier].runs_programs &&
           table.settings().bases[base_of(table, at.parent.ref)].runs_programs;
  });
}

bool keep_for_mapping(Table& table, Handle<Local> local) {
  Transaction tx{table};
  if (!table.alive(local) || !tx[local.ref].access.is_still()) return false;
  tx.edit(local.ref).mapping.map(false);
  return true;
}

long open_for_loader(Table& table, At path, int flags) {
  const long result = with_location(table, path, Follow::yes, [&](Location& at) { return open_library(at, flags); });
  if (result != kNeedsFlush) return result;
  if (const int error = flush_for_kernel(table, path.path, Follow::yes, KernelAccess::to_read).error) return error;
  loaded_inodes.reset();
  return with_location(table, path, Follow::yes, [&](Location& at) { return open_real_file(at, flags); });
}

}  // namespace sea::view
