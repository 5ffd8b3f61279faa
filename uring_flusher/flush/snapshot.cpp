#include "uring_flusher/flush/snapshot.h"

#include "support/files.h"
#include "table/inode_map.h"
#include "uring_flusher/common/flush_status.h"
#include "uring_flusher/common/growing_text.h"
#include "view/resolve/metadata_cache.h"
#include "view/space.h"

namespace sea::mover {
namespace {

constexpr Nanoseconds kClockTick = 20 * kMillisecond;

}  // namespace

std::optional<StepResult> Snapshot::take(view::Table& table, WriterProbe& writers) {
  constexpr const char* kReading = "read the local copy of";
  {
    Transaction tx{table};
    if (!table.alive(handle)) return {};
    local = tx[handle.ref];
    taken_at = tx.now();
    for (const Ref<Entry> name : names_of(table, handle.ref)) {
      if (!options.scratch_too && stays_local(view::action_of(table, name))) continue;
      targets.push_back({table.handle(name), table.handle(tx[name].parent)});
      all_flushed &= tx[name].state.is_flushed();
      may_narrow &= !local.source.is_unpacked() && view::decision_at(table, tx[name].parent, tx[tx[name].name]).narrow;
    }
    // The job may be about to use the base's file in place of this one.
    if (local.flushes.is_lossy() && (options.scratch_too || !may_narrow)) all_flushed = false;
    const bool behind = local.is_dirty() && local.content.dirty_since() <= options.as_of;
    if (targets.empty() || (all_flushed && !behind)) return {};
    if (FlushStatus::of(table, handle.ref).replaced_at > options.replaces_until)
      return StepResult{-ECANCELED, "flush", Reason::too_early};
  }
  if (local.kind == Kind::symlink) {
    const view::TierPath path = view::path_in_tier(table, handle, local.tier, Kind::symlink);
    const int error = sys::stat(AT_FDCWD, path.c_str(), metadata.status);
    link_target = read_link(path.c_str());
    view::present(table, shown = metadata.status);
    return read_local(table, handle) ? std::optional{StepResult{error, kReading}} : std::nullopt;
  }
  std::optional<Fd> opened = open_local(table, handle);
  if (!opened) return {};
  source = std::move(*opened);
  if (!source) return StepResult{source.get(), kReading};
  has_writer = writers.has_writer(local, source.get());
  if (has_writer && !options.insist) return {};
  may_grow = has_writer || is_growing_text(local, source.get(), has_writer);
  metadata = Metadata::read(source.get());
  view::present(table, shown = metadata.status);
  settled = to_nanoseconds(metadata.status.st_ctim) + kClockTick < sys::file_time();
  if (Transaction tx{table}; table.alive(handle)) view::charge(tx, handle.ref, metadata.status);
  return StepResult{};
}

bool Snapshot::is_current(const view::Table& table) const {
  const view::Content& now = table[handle.ref].content;
  return table.alive(handle) && now.truncations() == local.content.truncations() &&
         (options.insist || now.changes() == local.content.changes());
}

void forget_replaced_inode(Transaction& tx, Ref<Entry> name, view::Identity replaced, uint64_t shown_inode) {
  if (view::is_reused(tx.table(), replaced, name)) return;
  replaced.inode == shown_inode ? view::reassign_inode(tx, replaced) : view::remove_mapping(tx, replaced);
}

void Snapshot::show_as_local(Transaction& tx, Handle<Entry> name, const struct stat& copy, uint64_t shown_inode) const {
  view::InodeMapping& mapping = view::edit_mapping(tx, view::Identity::of(copy));
  mapping.entry = name;
  mapping.unlinked = false;
  mapping.shown_inode = shown_inode;
  // If it has changed, it may have a new name that is yet to get a copy.
  if (tx.table().alive(handle) && tx[handle.ref].content.changes() == local.content.changes())
    view::expect_mapping(tx, handle.ref, false);
  // The rename has changed its ctime again. Asking to what would cost a round trip, but it is no later than this.
  const Nanoseconds latest_ctime =
      to_nanoseconds(copy.st_ctim) + (tx.now() - taken_at) + kClockTick + view::time_step(tx.table(), copy.st_dev);
  view::show_times(tx, view::Identity::of(copy),
                   {to_nanoseconds(copy.st_mtim), to_nanoseconds(metadata.status.st_mtim), latest_ctime,
                    to_nanoseconds(shown.st_ctim)});
}

void Snapshot::begin_rename(Transaction& tx, const Target& target) const {
  view::Temporary& record = tx.edit(target.temporary.record.ref);
  record.target = target.entry;
  record.version = view::Version::of(copy_at(target));
  tx.edit(target.entry.ref).change.begin_rename();
}

void Snapshot::record_name(Transaction& tx, const Target& target) const {
  view::Table& table = tx.table();
  const Ref<Entry> ref = target.entry.ref;
  const struct stat& copy = copy_at(target);
  view::count_link(tx, ref, true);
  if (tx[ref].on_base != Kind::none)
    forget_replaced_inode(tx, ref, {copy.st_dev, tx[ref].version.inode}, local.shown.inode);
  view::record_status(tx, ref, copy);
  show_as_local(tx, target.entry, copy, target.own_copy ? copy.st_ino : uint64_t{local.shown.inode});
  Entry& entry = tx.edit(ref);
  if (table.alive(handle) && entry.local == handle.ref) entry.state.flush();
  if (targets.size() > 1) ++entry.link_turn;
  entry.origin.create();
  entry.change.settle();
  entry.use.reset();
  if (table.alive(handle)) tx.edit(handle.ref).flushes.arrive();
}

}  // namespace sea::mover
