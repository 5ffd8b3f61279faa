#include "uring_flusher/pack/packer.h"

#include <unistd.h>

#include "support/log.h"
#include "support/units.h"
#include "uring_flusher/flush/lock_file.h"
#include "uring_flusher/prefetch/directory_scanner.h"
#include "view/packs.h"

namespace sea::mover {
namespace {

constexpr size_t kArchivesAtOnce = 8;
constexpr size_t kMostNamesInPlainPart = 5'000'000;
constexpr off_t kSyncArchiveEvery = 64 << 20;

bool is_own_work(const Entry& entry) {
  return !entry.state.is_tombstone() && (entry.local || entry.origin.is_created());
}

bool is_behind(const view::Table& table, Ref<Entry> ref) {
  const Entry& entry = table[ref];
  const view::Directory& directory = table[entry.directory];
  if (!entry.parent || view::kind_in_view(table, entry) != Kind::directory || directory.pack.is_sealed()) return false;
  const bool is_new = !directory.pack.has_archive() && is_own_work(entry);
  return (directory.pack.is_changed() || directory.pack.is_being_packed() || is_new) &&
         view::is_pack_name(table, entry.parent, table[entry.name]);
}

bool belongs_in_archive(const view::Table& table, Ref<Entry> ref) {
  const Entry& entry = table[ref];
  const Kind kind = view::kind_in_view(table, entry);
  return kind != Kind::none && kind != Kind::special && !entry.state.is_foreign() &&
         view::action_at(table, entry.parent, table[entry.name]) == Action::pack;
}

Member member_for(const view::Table& table, Ref<Entry> ref, size_t stripped) {
  const Entry& entry = table[ref];
  const Local& local = table[entry.local];
  const Kind kind = view::kind_in_view(table, entry);
  Member member{.source = absolute_path(table, ref)};
  member.name = member.source.substr(stripped);
  member.type = kind == Kind::file ? S_IFREG : kind == Kind::directory ? S_IFDIR : S_IFLNK;
  member.is_local = entry.local && (kind != Kind::directory || local.is_dirty());
  member.is_linked = local.links > 1;
  if (member.is_local) member.source = view::path_in_tier(table, table.handle(entry.local), local.tier, kind).view();
  const view::Directory& directory = table[entry.directory];
  if (kind == Kind::directory && directory.mode != 0) member.mode = directory.mode;
  if (kind == Kind::directory && directory.times.are_own()) member.mtime = directory.mtime;
  return member;
}

}  // namespace

std::vector<Handle<Entry>> directories_to_pack(Transaction& tx, Handle<Entry> top) {
  const view::Table& table = tx.table();
  std::vector<Handle<Entry>> behind;
  if (!table.settings().has_pack_rule || table.state().packing != view::Packing::on) return behind;
  std::set<uint32_t> seen;
  const auto consider = [&](Ref<Entry> ref) {
    if (table[ref].directory && is_behind(table, ref) && seen.insert(table[ref].serial).second)
      behind.push_back(table.handle(ref));
  };
  view::walk(tx, top, consider);
  for (Ref<Entry> above = table.alive(top) ? table[top.ref].parent : Ref<Entry>{}; above; above = table[above].parent)
    consider(above);
  return behind;
}

void expect_unintercepted_changes(view::Table& table) {
  if (!view::has_packs(table)) return;
  Transaction tx{table};
  view::walk(tx, {}, [&](Ref<Entry> ref) {
    if (view::directory_of(table, ref).pack.has_archive() && !view::directory_of(table, ref).pack.is_sealed())
      view::note_change_below(tx, ref);
  });
}

void forget_changes_below(Transaction& tx, Handle<Entry> top) {
  view::walk(tx, top, [&](Ref<Entry> ref) {
    if (view::directory_of(tx.table(), ref).pack.is_changed()) view::edit_directory(tx, ref).pack.forget_changes();
  });
}

Task<> list_plain_parts(Context& context, Handle<Entry> top) {
  view::Table& table = context.table;
  DirectoryScanner scanner{context};
  if (table.read([&] { return table.alive(top) && table[top.ref].on_base == Kind::directory; })) {
    const Nanoseconds started = sys::now();
    const std::string path = path_of(table, top);
    struct stat status {};
    const long found = co_await context.loop.stat({AT_FDCWD, path.c_str()}, status);
    if (found == -ENOENT) view::record_absence(table, top, started);
  }
  for (std::vector<Handle<Entry>> level(1, top); !level.empty();) {
    std::vector<Handle<Entry>> below;
    auto list_at = [&](size_t index) -> Task<> {
      if (Transaction tx{table}; table.alive(level[index]) && tx[level[index].ref].directory &&
                                 tx[level[index].ref].on_base == Kind::directory)
        view::edit_directory(tx, level[index].ref).listed_at =
            0;  // an unintercepted process or another node may have changed it
      const std::vector<DirectoryScanner::Name> names = co_await scanner.list(level[index], kMostNamesInPlainPart);
      for (const DirectoryScanner::Name& name : names) {
        if (name.kind == Kind::directory) below.push_back(name.entry);
      }
      co_return {};
    };
    co_await in_parallel(level.size(), context.shares.depth, list_at);
    level = std::move(below);
  }
  co_return {};
}

bool discard_packed(view::Table& table) {
  if (!view::has_packs(table)) return true;
  Transaction tx{table};
  const uint32_t changes = table.state().local_changes;
  if (!directories_to_pack(tx, {}).empty() || table.state().local_changes != changes) return false;
  // From here on a recovery must not pack what is left.
  tx.edit_state().packing = view::Packing::clearing_up;
  tx.commit();
  const auto discard = [&](Ref<Entry> ref) {
    const Entry& entry = tx[ref];
    if (entry.state.is_archive() || !is_own_work(entry) || view::kind_in_view(table, entry) == Kind::special ||
        view::action_of(table, ref) != Action::pack || view::has_visible_children(table, ref))
      return;
    if (entry.local) tx.edit(entry.local).flushes.arrive();
    if (!entry.may_be_on_base()) view::clear_children(tx, ref);
    view::vacate(tx, ref);
  };
  // In one hold of the lock, or a process that outlives the job could change a member after the check above.
  for (size_t base = 0; base < table.settings().base_count; ++base)
    view::walk_atomically(tx, table.settings().bases[base].root.ref, discard);
  tx.edit_state().packing = view::Packing::over;
  return true;
}

// In this order, so that any change which the archive could miss leaves the directory marked.
bool Packer::take_stock(Attempt& attempt) {
  view::Table& table = context_.table;
  {
    Transaction tx{table};
    if (!table.alive(attempt.top) || !is_behind(table, attempt.top.ref)) return false;
    attempt.is_repeat = view::directory_of(table, attempt.top.ref).pack.is_being_packed();
    view::edit_directory(tx, attempt.top.ref).pack.begin_pack();
    forget_changes_below(tx, attempt.top);
  }
  const std::vector<Handle<Local>> open = files_being_written_();
  Transaction tx{table};
  if (!view::is_live_directory(table, attempt.top)) return false;
  for (const Handle<Local> local : open) {
    for (const Ref<Entry> name : table.alive(local) ? names_of(table, local.ref) : std::vector<Ref<Entry>>{})
      view::note_change_below(tx, tx[name].parent);
    tx.commit();
  }
  if (table.state().passes_through() && table.state().phase == view::Phase::caching)
    view::note_change_below(tx, attempt.top.ref);
  const Entry& top = tx[attempt.top.ref];
  attempt.placed = {top, table.handle(top.parent), std::string{tx[top.name]}};
  const std::string above = absolute_path(table, top.parent) + '/';
  // By name, which puts a directory before what it holds. A rename meanwhile may add a name too many, but it also
  // leaves the directory marked.
  std::map<std::string, Member> members;
  view::walk(tx, attempt.top, [&](Ref<Entry> ref) {
    if (!belongs_in_archive(table, ref) || !absolute_path(table, ref).starts_with(above + attempt.placed.name)) return;
    if (tx[ref].use.is_written() && table.state().phase == view::Phase::caching)
      view::note_change_below(tx, tx[ref].parent);
    // Another rule may decide a directory that holds a member.
    for (bool is_new = true; is_new && ref != attempt.placed.parent.ref; ref = tx[ref].parent) {
      Member member = member_for(table, ref, above.size());
      is_new = members.try_emplace(std::string{member.name}, std::move(member)).second;
    }
  });
  for (auto& each : members) attempt.members.push_back(std::move(each.second));
  return !attempt.members.empty();
}

Task<Failure> Packer::write(Attempt& attempt) {
  Loop& loop = context_.loop;
  const long opened =
      co_await loop.open(attempt.directory.at(attempt.temporary.text), O_WRONLY | O_CREAT | O_EXCL, 0600);
  Fd file{static_cast<int>(opened)};
  StepResult step{opened, "create the archive of"};
  Failure error;
  ArchiveWriter writer{attempt.members};
  std::string piece;
  for (off_t offset = 0, unsynced = 0; !step.failed();) {
    step.result = co_await loop.call("pack", [&] { return error = writer.next(piece), 0; });
    if (step.failed() || error || piece.empty()) break;
    step = co_await write_whole(loop, file.get(), piece, offset);
    step.name = "write the archive of";
    offset += static_cast<off_t>(piece.size());
    if (step.failed() || (unsynced += static_cast<off_t>(piece.size())) < kSyncArchiveEvery) continue;
    unsynced = 0;
    const long synced = co_await loop.sync(file.get());
    step.result = excuse_unsupported_sync(synced);
  }
  attempt.totals = writer.totals();
  const mode_t mode = (attempt.members[0].mode.value_or(0755) | 0600) & attempt.totals.readable;
  if (!step.failed() && !error) {
    const long synced = co_await loop.call("sync", [&]() -> long {
      const bool has_group = sys::call(SYS_fchown, file.get(), -1, attempt.totals.group) == 0;
      sys::call(SYS_fchmod, file.get(), has_group || (mode & S_IROTH) != 0 ? mode : mode & ~S_IRWXG);
      const long result = sys::call(SYS_fsync, file.get());
      return result == -EIO ? cause_of_lost_write(file.get(), sys::seek(file.get(), 0, SEEK_END)) : result;
    });
    step = {excuse_unsupported_sync(synced), "write the archive of"};
  }
  if (file) {
    const long closed = co_await loop.close(file.release());
    if (!step.failed()) step = {closed, "close the archive of"};
  }
  // Only now, since a network file system sets the time when the last of the data arrives.
  if (!step.failed() && !error)
    step.result = co_await loop.stat(attempt.directory.at(attempt.temporary.text), attempt.written);
  co_return error ? error : failure_at(context_.table, step, attempt.top);
}

Task<StepResult> Packer::rename_into_place(Attempt& attempt, const std::string& name) {
  view::Table& table = context_.table;
  Handle<Entry> archive;
  if (Transaction tx{table}; view::is_live_directory(table, attempt.placed.parent) && tx.reserve())
    archive = table.handle(view::find_or_add(tx, attempt.placed.parent.ref, name));
  NameLock locked = co_await lock_name(context_, archive);
  struct stat there {};
  const long found = co_await context_.loop.stat(attempt.directory.at(name), there);
  if (found < 0 && found != -ENOENT) co_return StepResult{found, "stat the archive of"};
  bool keeps_both = false;
  {
    Transaction tx{table};
    const Entry& top = tx[attempt.top.ref];
    if (!locked || !table.alive(archive) || !view::is_live_directory(table, attempt.top) ||
        top.parent != attempt.placed.parent.ref || tx[top.name] != attempt.placed.name)
      co_return StepResult::superseded();
    Entry& entry = tx.edit(archive.ref);
    const view::Directory& packed = tx[top.directory];
    const bool is_successor = entry.state.is_tombstone() ||
                              (entry.state.is_archive() && packed.pack.has_archive() && !packed.pack.is_incomplete());
    const bool expected = is_successor && entry.version.matches(view::Version::of(there));
    keeps_both = entry.local || (found == 0 && (!expected || context_.has_lost_files()));
    if (!keeps_both) {
      view::free_cache_file(tx, archive.ref);
      entry.state.show_as_directory();
      entry.origin.persist();
      entry.change.begin_rename();
      view::edit_directory(tx, attempt.top.ref).pack.gain_archive();
      tx.edit(attempt.temporary.record.ref).target = archive;
      tx.edit(attempt.temporary.record.ref).version = view::Version::of(attempt.written);
    }
  }
  NameText other{name.substr(0, 200)};
  (other << ".sea-recovered-").number((table.settings().run_id + attempt.top.serial) & 0xffffffff, 16, 8);
  const std::string target{keeps_both ? other.view() : name};
  const long renamed =
      co_await context_.loop.rename(attempt.directory.at(attempt.temporary.text), attempt.directory.at(target));
  if (renamed < 0) co_return StepResult{renamed, "rename a finished archive of"};

  if (keeps_both && !counted_.contains(attempt.top.serial)) {
    log::warn(printable(path_of(table, attempt.placed.parent) + '/' + name) +
              " changed on the base while this run had its own version. Both are kept: this run's is " +
              printable(target));
  }

  Transaction tx{table};
  if (!tx.reserve()) co_return StepResult{-ENOSPC, "record the archive of"};
  locked.release(tx);
  temporaries_.end(tx, attempt.temporary);
  if (keeps_both || !table.alive(archive)) co_return StepResult{};
  view::record_status(tx, archive.ref, attempt.written);
  Entry& entry = tx.edit(archive.ref);
  entry.change.settle();
  // The job may have removed the directory meanwhile.
  if (view::kind_in_view(table, tx[view::find(table, entry.parent, attempt.placed.name)]) != Kind::directory) {
    entry.state.remove();
  } else if (entry.state.is_tombstone()) {
    entry.state.restore();
  }
  entry.hidden_at = tx.now();
  view::post_event(tx, archive.ref);
  co_return StepResult{};
}

Task<Failure> Packer::publish(Attempt& attempt) {
  const std::string name = attempt.placed.name + std::string{view::kArchiveEnding};
  const auto rename = [&] { return rename_into_place(attempt, name); };
  const StepResult step = co_await with_lock_file(context_.loop, attempt.directory, lock_key(name),
                                                  attempt.temporary.text, attempt.is_repeat, rename);
  // Another node has broken the lock, and taken the temporary file with it.
  co_return failure_at(context_.table, step.result == -ENOENT ? StepResult::superseded() : step, attempt.top);
}

void Packer::record_packed(const Attempt& attempt) {
  view::Report& report = context_.table.header().report;
  const std::pair<uint64_t, int64_t> now{attempt.totals.members,
                                         static_cast<int64_t>(attempt.totals.bytes) - attempt.written.st_size};
  const bool is_first = !counted_.contains(attempt.top.serial);
  const std::pair<uint64_t, int64_t> before = std::exchange(counted_[attempt.top.serial], now);
  report.files_flushed += is_first ? 1 : 0;
  report.bytes_flushed += attempt.written.st_size;
  report.savings.archives += is_first ? 1 : 0;
  report.savings.names_packed += static_cast<int64_t>(now.first - before.first);
  report.savings.bytes_by_packing += now.second - before.second;
  int64_t room = 0;
  for (const int64_t budget : context_.table.header().budget) room += budget;
  if (is_first && static_cast<int64_t>(attempt.totals.bytes) > room) {
    log::warn(printable(path_of(context_.table, attempt.top)) + " holds " + format_size(attempt.totals.bytes) +
              ", so a later run needs larger tiers than this one's to unpack it");
  }
  Transaction tx{context_.table};
  if (!view::is_live_directory(context_.table, attempt.top)) return;
  if (view::directory_of(context_.table, attempt.top.ref).pack.is_being_packed())
    view::edit_directory(tx, attempt.top.ref).pack.end_pack();
}

Task<Failure> Packer::pack_one(Handle<Entry> top) {
  constexpr int kMostAttempts = 20;
  view::Table& table = context_.table;
  const KeyedSemaphore::Permit pass = co_await semaphore_.enter(top.serial);
  for (int count = 0; count < kMostAttempts; ++count) {
    co_await list_plain_parts(context_, top);
    Attempt attempt{top};
    if (!take_stock(attempt)) co_return Failure{};
    attempt.directory = co_await directories_.open(attempt.placed.parent, Directories::Purpose::add);
    if (attempt.directory.error) co_return attempt.directory.error;
    if (attempt.directory.fd) attempt.temporary = temporaries_.begin(attempt.placed.parent);
    if (attempt.temporary.table_is_full) co_return failure_at(table, {-ENOSPC, "record the archive of"}, top);
    if (!attempt.temporary.record) continue;
    Failure error = co_await write(attempt);
    // A member is not where it was: the job or the mover has moved it, or the tier has been wiped.
    const bool changed = table.read([&] { return view::directory_of(table, top.ref).pack.is_changed(); });
    if (!error && attempt.totals.missing > 0 && (changed || count == 0)) error = Reason::superseded;
    if (!error) error = co_await publish(attempt);
    if (!error) {
      record_packed(attempt);
      co_return error;
    }
    co_await temporaries_.discard(attempt.temporary, attempt.directory);
    directories_.close_all();
    if (error.code == ENOENT && table.state().phase != view::Phase::caching && count > 0) context_.report_wipe();
    if (error.reason != Reason::superseded && (error.code != ENOENT || context_.has_lost_files())) co_return error;
  }
  co_return Failure{Reason::in_use, "take a whole copy of", path_of(table, top)};
}

Task<Failure> Packer::pack(Handle<Entry> top) {
  view::Table& table = context_.table;
  // New archives first, since they may hold what the job has moved out of old ones.
  std::array<std::vector<Handle<Entry>>, 2> phases;
  {
    Transaction tx{table};
    for (const Handle<Entry> each : directories_to_pack(tx, top)) {
      const Entry& entry = table[each.ref];
      phases[table[view::archive_beside(table, entry.parent, table[entry.name])].may_be_on_base() ? 1 : 0].push_back(
          each);
    }
  }
  Failure first_error;
  for (const std::vector<Handle<Entry>>& phase : phases) {
    if (!first_error && !phase.empty() && &phase == &phases[1]) first_error = co_await directories_.sync();
    if (first_error) break;
    auto pack_at = [&](size_t index) { return pack_one(phase[index]); };
    first_error = co_await try_in_parallel(phase.size(), kArchivesAtOnce, pack_at);
  }
  co_return first_error;
}

}  // namespace sea::mover
