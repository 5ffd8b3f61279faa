#include "uring_flusher/space/evictor.h"

#include "uring_flusher/common/holders.h"

namespace sea::mover {
namespace {

using Lease = WriterProbe::Lease;

bool has_no_name_lock(const view::Table& table, Ref<Local> local) {
  const auto names = names_of(table, local);
  return std::all_of(names.begin(), names.end(), [&](Ref<Entry> name) { return table[name].lock_name == 0; });
}

bool is_evictable(const view::Table& table, Ref<Local> local) {
  if (table[local].is_copy) return true;
  return !table[local].dirty() && !table[local].narrowed && is_on_base(table, local) && has_no_name_lock(table, local);
}

// If there are no leases, the file is marked as moving, which keeps the job from opening it.
Lease evict_under_lease(view::Table& table, Handle<Local> local) {
  Transaction tx{table};
  Fd file;  // closed before the lock is free, since a writer would wait for the lease while holding the lock
  if (!table.alive(local)) return Lease::granted;
  if (tx[local.ref].moving || !is_evictable(table, local.ref)) return Lease::refused;
  Lease lease = Lease::granted;
  if (tx[local.ref].kind == Kind::file && !tx[local.ref].arriving) {
    file = open_local(tx, local);
    lease = file                    ? WriterProbe::take_lease(file.get(), F_WRLCK)
            : file.get() == -ENOENT ? Lease::granted
                                    : Lease::refused;
  }
  if (lease == Lease::granted) drop_local(tx, local.ref, false);
  if (lease == Lease::unsupported) tx.edit(local.ref).moving = true;
  tx.commit();  // a reader that the lease held up must find the file gone
  return lease;
}

}  // namespace

bool is_on_base(const view::Table& table, Ref<Local> local) {
  const auto names = names_of(table, local);
  return std::all_of(names.begin(), names.end(), [&](Ref<Entry> name) { return table[name].published; });
}

void drop_local(Transaction& tx, Ref<Local> local, bool job_has_it_open) {
  if (const Ref<Entry> name = tx[local].first_name; tx[local].is_copy) {
    view::free_cache_file(tx, name);
    tx.edit(name).opened |= job_has_it_open;
    return;
  }
  if (tx[local].kind == Kind::file) ++tx.table().header().report.files_evicted;
  tx.edit(local).dirty_since = 0;
  const auto names = names_of(tx.table(), local);
  for (size_t index = 0; index < names.size(); ++index) {
    view::detach_local(tx, names[index]);
    tx.edit(names[index]).opened = tx.edit(names[index]).written = false;
    if (job_has_it_open) view::mark_written_in_place(tx, names[index]);
    if (index % 16 == 15) tx.commit();
  }
}

std::vector<Handle<Local>> evict(Context& context, const std::vector<Handle<Local>>& locals) {
  view::Table& table = context.table;
  std::vector<Handle<Local>> remaining;
  std::vector<Handle<Local>> unleased;
  for (const Handle<Local> local : locals) {
    const Lease lease = evict_under_lease(table, local);
    if (lease != Lease::granted) (lease == Lease::refused ? remaining : unleased).push_back(local);
  }
  if (unleased.empty()) return remaining;
  const HolderMap holders = find_holders(tier_directories(table), true);
  for (const Handle<Local> local : unleased) {
    Transaction tx{table};
    if (!table.alive(local)) continue;
    tx.edit(local.ref).moving = false;
    const bool free = is_evictable(table, local.ref) && !holders.contains(key_of(tx[local.ref].real));
    free ? drop_local(tx, local.ref, false) : remaining.push_back(local);
  }
  return remaining;
}

}  // namespace sea::mover
