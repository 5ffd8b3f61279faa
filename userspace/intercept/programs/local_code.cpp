#include "intercept/programs/local_code.h"

#include "table/transaction.h"
#include "view/busy_programs.h"
#include "view/operations/open.h"
#include "view/pass_through.h"
#include "view/peers.h"
#include "view/read_cache.h"
#include "view/resolve/mount.h"

namespace sea::view {
namespace {

constexpr long kLeftToKernel = -ENOSYS;

// The loader knows a file by its inode. Given the other copy of one that it has, it would load the library twice.
bool has_loaded_from_base(const Location& at) {
  const Entry entry = at.table.read([&] { return at.table[at.node.entry.ref]; });
  return entry.state.is_flushed() && runs_code_from("self", at.name(), entry.version.inode);
}

Result open_library(Location& at, int flags) {
  if (at.node.kind == Kind::none) return -ENOENT;
  if (at.node.kind != Kind::file || at.trailing_slash || at.is_remote()) return kLeftToKernel;
  if (at.node.local && !has_loaded_from_base(at)) {
    const bool is_loaded_here =
        loads_libraries_locally(at.table) && may_run_from_tier(at) && keep_for_mapping(at.table, at.node.local);
    return is_loaded_here ? open(at, flags, 0) : kLeftToKernel;
  }
  if (!at.node.local) {
    const Result copy = at.table.settings().keeps_reads ? open_cached_library(at, flags) : kUseBase;
    if (copy != kUseBase) return copy;
    if (const Result error = note_opened(at, false)) return error;
  }
  return on_base(at, [&](At real) -> long { return sys::open(real.dir, real.path, flags); });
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

std::optional<long> open_for_loader(Table& table, At path, int flags) {
  bool needs_flush = false;
  const long result = with_location(table, path, Follow::yes, [&](Location& at) -> Result {
    needs_flush = at.managed;
    if (at.managed) return open_library(at, flags);
    return at.kernel_agrees ? kLeftToKernel : sys::open(at.for_kernel().dir, at.for_kernel().path, flags);
  });
  if (result != kLeftToKernel) return result;
  // The loader itself reports a library that could not be flushed.
  if (needs_flush) flush_for_kernel(table, path.path, Follow::yes, KernelAccess::to_read);
  return std::nullopt;
}

}  // namespace sea::view
