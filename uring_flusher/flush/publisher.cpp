#include "uring_flusher/flush/publisher.h"

#include "support/log.h"
#include "uring_flusher/flush/creation.h"
#include "uring_flusher/flush/lock_file.h"
#include "view/operations/link_support.h"
#include "view/resolve/metadata_cache.h"

namespace sea::mover {
namespace {

// A larger file could keep its directory's lock file taken for too long, and its time is that of its bytes anyway.
constexpr off_t kLargestStaged = 1 << 20;

// The nodes of a step lock each name that they publish. In a sticky directory, only its owner could break a lock on the
// whole directory that a dead job had left.
bool locks_each_name(view::Table& table, Handle<Entry> directory) {
  return table.settings().spans_nodes ||
         table.read([&] { return (view::directory_of(table, directory.ref).mode & S_ISVTX) != 0; });
}

}  // namespace

// An empty file is whole as soon as it exists, and one that was only touched gives way to another node's.
Task<Failure> Publisher::touch(Snapshot& snapshot) {
  view::Table& table = context_.table;
  const Target& target = snapshot.targets[0];
  const OpenDirectory directory = co_await directories_.open(target.parent, Directories::Purpose::add);
  if (directory.error) co_return directory.error;
  const KeyedSemaphore::Permit pass = co_await renames_.enter(target.parent.serial);
  NameLock locked = co_await lock_name(context_, target.entry);
  const std::optional<Placed> placed = read_entry(table, target.entry);
  if (!directory.fd || !placed || placed->parent != target.parent || placed->entry.local != snapshot.handle.ref)
    co_return Failure{Reason::superseded};
  Transaction{table}.edit(target.entry.ref).change.begin_create();
  const At at = directory.at(placed->name);
  Creation creation{context_, snapshot.local, snapshot.metadata, target.parent};
  const long opened = co_await creation.make_file(at);
  const bool theirs = opened == -EEXIST;
  Fd made{static_cast<int>(opened)};
  const long result = co_await context_.loop.call("touch", [&]() -> long {
    const Fd file = std::move(made);
    if (!file) return theirs ? view::stat_afresh(at, snapshot.on_base) : opened;
    const long applied = apply_metadata(snapshot.metadata, file.get(), creation.options(), snapshot.on_base).result;
    return applied < 0 ? applied : excuse_unsupported_sync(sys::call(SYS_fsync, file.get()));
  });
  if (Transaction tx{table}; table.alive(target.parent) && tx.reserve())
    directories_.note_change(tx, target.parent.ref);  // whatever failed
  if (result < 0) co_return failure_at(table, {result, "create"}, target.entry);

  // If the job has it open it may be a lock, which must keep its inode. It then stands for the other node's file.
  const bool is_closed = theirs && !snapshot.has_writer && take_lease(snapshot.source.get(), F_WRLCK) != Lease::refused;
  const Fd leased = std::move(snapshot.source);  // closed once the transaction has ended
  Transaction tx{table};
  locked.release(tx);
  if (!table.alive(target.entry) || !table.alive(snapshot.handle) || !tx.reserve())
    co_return Failure{Reason::superseded};
  // An earlier try of ours may have got this far, and then only its metadata is left to do.
  const bool earlier_try = theirs && placed->entry.change.is_creating() && is_empty_file(snapshot.on_base);
  if (!theirs || earlier_try) {
    snapshot.record_name(tx, target);
    if (!theirs && !snapshot.local.flushes.ever_flushed()) ++table.header().report.files_flushed;
    co_return earlier_try ? Failure{Reason::superseded} : Failure{};
  }
  tx.edit(target.entry.ref).change.settle();
  view::record_status(tx, target.entry.ref, snapshot.on_base);
  if (is_closed && tx[snapshot.handle.ref].content.changes() == snapshot.local.content.changes()) {
    view::detach_local(tx, target.entry.ref);
  } else {
    tx.edit(target.entry.ref).state.flush();
  }
  co_return Failure{};
}

Task<Failure> Publisher::publish(Snapshot& snapshot) {
  const Target& first = snapshot.targets[0];
  Staging::Place place;
  for (Target& target : snapshot.targets)
    target.directory = co_await directories_.open(target.parent, Directories::Purpose::add);
  if (first.directory.fd && snapshot.targets.size() == 1 && snapshot.metadata.status.st_size <= kLargestStaged &&
      !locks_each_name(context_.table, first.parent))
    place = co_await staging_.enter(snapshot, can_link_in(snapshot));
  const Failure error = co_await publish_from(snapshot, place);
  const bool has_failed = error && error.reason == Reason::system;
  co_await staging_.leave(place, has_failed);
  if (!has_failed || !place.area) co_return error;
  place = {};
  co_return co_await publish_from(snapshot, place);
}

Task<Failure> Publisher::publish_from(Snapshot& snapshot, const Staging::Place& place) {
  view::Table& table = context_.table;
  Failure error;
  Target& first = snapshot.targets[0];
  for (Target& target : snapshot.targets) {
    if (target.directory.fd) target.temporary = temporaries_.begin(target.parent);
    target.temporary.text.insert(0, place.prefix);
    StepResult step = StepResult::superseded();
    if (!target.temporary.record) {
      if (target.directory.error) error = target.directory.error;
      if (target.temporary.table_is_full) step = {-ENOSPC, "record the flush of"};
    } else if (&target != &first) {
      step = co_await link_or_copy(snapshot, target);
    } else {
      step = co_await write(snapshot, place);
    }
    if (!error) error = failure_at(table, step, target.entry);
    if (error) break;
  }
  for (Target& target : snapshot.targets) {
    if (!error) {
      const StepResult step = co_await rename_under_locks(snapshot, target, place);
      error = failure_at(table, step, target.entry);
    }
    if (error) co_await temporaries_.discard(target.temporary, target.directory);
  }
  // The job removes one name of a linked file at once, so the others must be durable if it may hold an original.
  const auto is_heir = [&](const Target& target) {
    return table.read([&] { return view::may_hold_original(table, table[target.entry.ref]); });
  };
  if (!error && snapshot.targets.size() > 1 && std::ranges::any_of(snapshot.targets, is_heir))
    error = co_await directories_.sync();
  co_return error;
}

Task<Failure> Publisher::try_link(Handle<Entry> from, Handle<Entry> to) {
  std::array<Target, 2> ends{{{.parent = from}, {.parent = to}}};
  for (Target& end : ends) {
    end.directory = co_await directories_.open(end.parent, Directories::Purpose::add);
    if (end.directory.fd) end.temporary = temporaries_.begin(end.parent);
  }
  StepResult step;
  if (ends[0].temporary.record && ends[1].temporary.record) {
    const long opened =
        co_await context_.loop.open(ends[0].directory.at(ends[0].temporary.text), O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (opened >= 0) co_await context_.loop.close(static_cast<int>(opened));
    if (opened >= 0) step = co_await link(ends[0], ends[1]);
  }
  for (const Target& end : ends) co_await temporaries_.discard(end.temporary, end.directory);
  co_return failure_at(context_.table, step, to);
}

Task<StepResult> Publisher::link(const Target& first, const Target& target) {
  const At from = first.directory.at(first.temporary.text);
  const At to = target.directory.at(target.temporary.text);
  const long result = co_await context_.loop.link(from, to);
  co_return StepResult{result, "link"};
}

// The job can still come to names that the base will not link, as by renaming one of them.
Task<StepResult> Publisher::link_or_copy(Snapshot& snapshot, Target& target) {
  StepResult step = co_await link(snapshot.targets[0], target);
  if (!view::is_link_refusal(step.result) && step.result != -EMLINK) co_return step;
  context_.warn_of_file(failure_at(context_.table, step, target.entry).message() + ". It and " +
                        printable(path_of(context_.table, snapshot.targets[0].entry)) +
                        " are saved as separate copies, so a later change to one may not show in the other.");
  step = co_await writer_.write(snapshot, target.parent, target.directory.at(target.temporary.text),
                                target.own_copy.emplace());
  co_return step;
}

Task<StepResult> Publisher::write(Snapshot& snapshot, const Staging::Place& place) {
  const Target& target = snapshot.targets[0];
  const At at = target.directory.at(target.temporary.text);
  if (!place.area) co_return co_await writer_.write(snapshot, target.parent, at, snapshot.on_base);
  const auto make = [&](std::optional<KeyedSemaphore::Permit>& turn) {
    return writer_.write(snapshot, target.parent, at, snapshot.on_base, &turn);
  };
  co_return co_await staging_.create(place, make);
}

Task<StepResult> Publisher::rename_under_locks(Snapshot& snapshot, Target& target, const Staging::Place& place) {
  view::Table& table = context_.table;
  const Reliance reliance = reliance_of(table, target.entry);
  const bool builds_on = reliance == Reliance::built_on;
  const std::optional<Placed> placed =
      builds_on || table.settings().spans_nodes ? read_entry(table, target.entry) : std::nullopt;
  if (place.area && table.settings().spans_nodes) co_return StepResult{-EBUSY, "lock"};
  // Each takes one of the two locks, and then sees that nobody has the other.
  const auto rename = [&]() -> Task<StepResult> {
    StepResult step;
    if (placed && builds_on) {
      LockFile other{context_.loop, target.directory, place.area ? lock_key(placed->name) : directory_lock_key(), ""};
      Task<StepResult> check = place.area ? other.check_is_free() : other.wait_for_turn_to_end();
      step = co_await check;
    }
    if (!step.failed()) step = co_await give_name(snapshot, target, reliance, place.area && place.is_linked);
    co_return step;
  };
  if (place.area) co_return co_await staging_.rename(place, builds_on, rename);
  if (!placed) co_return co_await rename();
  co_return co_await under_lock_file(target, lock_key(placed->name), rename);
}

Task<StepResult> Publisher::under_lock_file(const Target& target, uint64_t key,
                                            FunctionRef<Task<StepResult>()> rename) {
  view::Table& table = context_.table;
  const Temporaries::Name lock = temporaries_.begin_lock(target.parent, key, target.temporary);
  if (!lock.record)
    co_return lock.table_is_full ? StepResult{-ENOSPC, "record the flush of"} : StepResult::superseded();
  const StepResult step =
      co_await with_lock_file(context_.loop, target.directory, key, target.temporary.text, context_.recovering, rename);
  if (step.failed()) {
    co_await temporaries_.discard(lock, target.directory);
  } else {
    Transaction tx{table};
    temporaries_.end(tx, lock);
  }
  co_return step;
}

bool Publisher::can_link_in(const Snapshot& snapshot) {
  const view::Table& table = context_.table;
  return links_in_ && snapshot.local.kind == Kind::file &&
         !context_.table.read([&] { return table[snapshot.targets[0].entry.ref].may_be_on_base(); });
}

bool Publisher::begin_naming(const Snapshot& snapshot, const Target& target) {
  Transaction tx{context_.table};
  if (!tx.table().alive(target.entry) || !snapshot.is_current(tx.table())) return false;
  snapshot.begin_rename(tx, target);
  return true;
}

Task<StepResult> Publisher::give_name(Snapshot& snapshot, Target& target, Reliance reliance, bool links) {
  view::Table& table = context_.table;
  Loop& loop = context_.loop;
  KeyedSemaphore::Permit entered = co_await renames_.enter(target.parent.serial);
  std::optional<KeyedSemaphore::Permit> pass{std::move(entered)};
  NameLock locked = co_await lock_name(context_, target.entry);
  std::optional<Placed> placed = read_entry(table, target.entry);
  if (!placed || placed->parent != target.parent || placed->entry.local != snapshot.handle.ref)
    co_return StepResult::superseded();

  const At copy = target.directory.at(target.temporary.text);
  long linked = -EEXIST;
  // A link replaces nothing, so it needs no look first.
  if (links && can_link_in(snapshot)) {
    if (!begin_naming(snapshot, target)) co_return StepResult::superseded();
    linked = co_await loop.link(copy, target.directory.at(placed->name));
    if (view::is_link_refusal(linked)) links_in_ = false;
  }
  if (linked == 0) {
    pass.reset();
    const At name = target.directory.at(placed->name);
    const long unlinked = co_await loop.call("remove", [&] {
      const int result = sys::unlink(copy.dir, copy.path);
      // A FUSE client would go on showing two links, and gzip for one refuses such a file.
      if (struct stat status{}; result == 0) view::stat_afresh(name, status);
      return result;
    });
    if (unlinked < 0 && unlinked != -ENOENT) co_return StepResult{unlinked, "remove a temporary file beside"};
  } else {
    const StepResult way = co_await conflicts_.make_way(snapshot, target, *placed, reliance);
    if (way.failed()) co_return way;
    placed = read_entry(table, target.entry);
    if (!placed || !begin_naming(snapshot, target)) co_return StepResult::superseded();
    const long renamed = co_await loop.rename(copy, target.directory.at(placed->name));
    if (renamed < 0) co_return StepResult{renamed, "rename a finished copy to"};
  }

  Transaction tx{table};
  if (!tx.reserve()) co_return StepResult{-ENOSPC, "record the flush of"};
  locked.release(tx);
  if (table.alive(target.entry)) snapshot.record_name(tx, target);
  temporaries_.end(tx, target.temporary);
  co_return StepResult{};
}

}  // namespace sea::mover
