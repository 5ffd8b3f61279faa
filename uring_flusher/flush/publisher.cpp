#include "uring_flusher/flush/publisher.h"

#include "support/log.h"
#include "uring_flusher/flush/creation.h"
#include "uring_flusher/flush/lock_file.h"
#include "view/operations/link_support.h"
#include "view/resolve/metadata_cache.h"

namespace sea::mover {
namespace {

constexpr off_t kWorthExtending = 1 << 20;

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
  view::Table& table = context_.table;
  Failure error;
  Target& first = snapshot.targets[0];
  for (Target& target : snapshot.targets) {
    target.directory = co_await directories_.open(target.parent, Directories::Purpose::add);
    if (target.directory.fd) target.temporary = temporaries_.begin(target.parent);
    StepResult step = StepResult::superseded();
    if (!target.temporary.record) {
      if (target.directory.error) error = target.directory.error;
      if (target.temporary.table_is_full) step = {-ENOSPC, "record the flush of"};
    } else if (&target != &first) {
      step = co_await link_or_copy(snapshot, target);
    } else {
      step = co_await write(snapshot, target, snapshot.on_base);
    }
    if (!error) error = failure_at(table, step, target.entry);
    if (error) break;
  }
  for (Target& target : snapshot.targets) {
    if (!error) {
      const StepResult step = co_await rename_under_lock_file(snapshot, target);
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
  const long result = co_await context_.loop.call(
      "link", [&] { return sys::call(SYS_linkat, from.dir, from.path, to.dir, to.path, 0); });
  co_return StepResult{result, "link"};
}

// The job can still come to names that the base will not link, as by renaming one of them.
Task<StepResult> Publisher::link_or_copy(Snapshot& snapshot, Target& target) {
  StepResult step = co_await link(snapshot.targets[0], target);
  if (!view::is_link_refusal(step.result) && step.result != -EMLINK) co_return step;
  context_.warn_of_file(failure_at(context_.table, step, target.entry).message() + ". It and " +
                        printable(path_of(context_.table, snapshot.targets[0].entry)) +
                        " are saved as separate copies, so a later change to one may not show in the other.");
  step = co_await write(snapshot, target, target.own_copy.emplace());
  co_return step;
}

Task<StepResult> Publisher::write(Snapshot& snapshot, Target& target, struct stat& written) {
  return snapshot.local.kind == Kind::symlink ? write_symlink(snapshot, target, written)
                                              : write_file(snapshot, target, written);
}

Task<StepResult> Publisher::write_file(Snapshot& snapshot, Target& target, struct stat& written) {
  Loop& loop = context_.loop;
  view::Table& table = context_.table;
  const struct stat& source = snapshot.metadata.status;
  Creation creation{context_, snapshot.local, snapshot.metadata, target.parent};
  const long opened = co_await creation.make_file(target.directory.at(target.temporary.text));
  Fd file{static_cast<int>(opened)};
  if (!file) co_return StepResult{opened, "create"};

  const auto wanted = [&] { return table.read([&] { return snapshot.is_current(table); }); };
  if (snapshot.has_writer && source.st_size >= kWorthExtending) snapshot.prints.emplace();
  const Copier::Options how{0, snapshot.prints ? &*snapshot.prints : nullptr};
  StepResult step;
  if (snapshot.narrowed)
    step = co_await write_narrowed(loop, *snapshot.narrowed, snapshot.source.get(), file.get(), wanted);
  if (!snapshot.narrowed) step = co_await copier_.copy(snapshot.source.get(), file.get(), source.st_size, wanted, how);
  if (!step.failed()) {
    step.result = co_await loop.call("set metadata", [&] {
      return (step = apply_metadata(snapshot.metadata, file.get(), creation.options(), written)).result;
    });
  }
  if (!step.failed()) {
    const long synced = co_await loop.sync(file.get());
    step = {excuse_unsupported_sync(synced), "sync"};
  }
  if (step.result == -EIO) {
    const long cause = co_await loop.call("diagnose", [&] { return cause_of_lost_write(file.get(), source.st_size); });
    step = {cause, "write"};
  }
  const long closed = co_await loop.close(file.release());
  co_return step.failed() ? step : StepResult{closed, "close"};
}

Task<StepResult> Publisher::write_symlink(Snapshot& snapshot, Target& target, struct stat& written) {
  const At at = target.directory.at(target.temporary.text);
  const struct stat& source = snapshot.metadata.status;
  const long result = co_await context_.loop.call("symlink", [&]() -> long {
    if (const long error = sys::call(SYS_symlinkat, snapshot.link_target.c_str(), at.dir, at.path)) return error;
    // Not every file system keeps these for a link.
    const std::array<timespec, 2> times{source.st_atim, source.st_mtim};
    sys::call(SYS_utimensat, at.dir, at.path, times.data(), AT_SYMLINK_NOFOLLOW);
    const int error = sys::stat(at.dir, at.path, written);
    if (error == 0 && (written.st_uid != source.st_uid || written.st_gid != source.st_gid)) {
      sys::call(SYS_fchownat, at.dir, at.path, source.st_uid, source.st_gid, AT_SYMLINK_NOFOLLOW);
    }
    return error;
  });
  co_return StepResult{result, "create the link"};
}

Task<StepResult> Publisher::rename_under_lock_file(Snapshot& snapshot, Target& target) {
  view::Table& table = context_.table;
  const Reliance reliance = reliance_of(table, target.entry);
  const auto rename = [&] { return rename_into_place(snapshot, target, reliance); };
  const std::optional<Placed> placed =
      table.settings().spans_nodes || reliance == Reliance::built_on ? read_entry(table, target.entry) : std::nullopt;
  if (!placed) co_return co_await rename();
  const Temporaries::Name lock = temporaries_.begin_lock(target.parent, placed->name, target.temporary);
  if (!lock.record)
    co_return lock.table_is_full ? StepResult{-ENOSPC, "record the flush of"} : StepResult::superseded();
  const StepResult step = co_await with_lock_file(context_.loop, target.directory, placed->name, target.temporary.text,
                                                  context_.recovering, rename);
  if (step.failed()) {
    co_await temporaries_.discard(lock, target.directory);
  } else {
    Transaction tx{table};
    temporaries_.end(tx, lock);
  }
  co_return step;
}

Task<StepResult> Publisher::rename_into_place(Snapshot& snapshot, Target& target, Reliance reliance) {
  view::Table& table = context_.table;
  const KeyedSemaphore::Permit pass = co_await renames_.enter(target.parent.serial);
  NameLock locked = co_await lock_name(context_, target.entry);
  std::optional<Placed> placed = read_entry(table, target.entry);
  if (!placed || placed->parent != target.parent || placed->entry.local != snapshot.handle.ref)
    co_return StepResult::superseded();

  const StepResult way = co_await conflicts_.make_way(snapshot, target, *placed, reliance);
  if (way.failed()) co_return way;
  placed = read_entry(table, target.entry);
  {
    Transaction tx{table};
    if (!placed || !table.alive(target.entry) || !snapshot.is_current(table)) co_return StepResult::superseded();
    view::Temporary& record = tx.edit(target.temporary.record.ref);
    record.target = target.entry;
    record.version = view::Version::of(snapshot.copy_at(target));
    tx.edit(target.entry.ref).change.begin_rename();
  }
  const long renamed =
      co_await context_.loop.rename(target.directory.at(target.temporary.text), target.directory.at(placed->name));
  if (renamed < 0) co_return StepResult{renamed, "rename a finished copy to"};

  Transaction tx{table};
  if (!tx.reserve()) co_return StepResult{-ENOSPC, "record the flush of"};
  locked.release(tx);
  if (table.alive(target.entry)) snapshot.record_name(tx, target);
  temporaries_.end(tx, target.temporary);
  co_return StepResult{};
}

}  // namespace sea::mover
