#include "uring_flusher/flush/updater.h"

#include "uring_flusher/flush/creation.h"

namespace sea::mover {

ApplyOptions Updater::options_for(const Snapshot& snapshot) const {
  return {.has_attributes = true,
          .chmod = chmod_for(context_.table, snapshot.local.mode_origin, snapshot.targets[0].parent)};
}

Task<StepResult> Updater::update_metadata(Snapshot& snapshot) {
  view::Table& table = context_.table;
  const Target& target = snapshot.targets[0];
  const OpenDirectory directory = co_await directories_.open(target.parent, Directories::Purpose::search);
  NameLock locked = co_await lock_name(context_, target.entry);
  const std::optional<Placed> placed = read_entry(table, target.entry);
  if (!directory.fd || !placed || placed->parent != target.parent || !placed->entry.state.is_flushed())
    co_return StepResult::superseded();
  const auto is_other_file = [&](const Target& name) {
    return table.read([&] { return table[name.entry.ref].version.inode; }) != placed->entry.version.inode;
  };
  if (std::ranges::any_of(snapshot.targets, is_other_file)) co_return StepResult::superseded();
  const ApplyOptions options = options_for(snapshot);
  const long result = co_await context_.loop.call("update metadata", [&]() -> long {
    const Fd file{sys::open(directory.fd->get(), placed->name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
    if (!file || view::stat_afresh({file.get(), ""}, snapshot.on_base) != 0 ||
        !placed->entry.version.matches(view::Version::of(snapshot.on_base)))
      return -ESTALE;
    return apply_metadata(snapshot.metadata, file.get(), options, snapshot.on_base).result;
  });
  Transaction tx{table};
  locked.release(tx);
  for (const Target& name : snapshot.targets) {
    if (result >= 0 && table.alive(name.entry) && tx[name.entry.ref].local == snapshot.handle.ref && tx.reserve())
      snapshot.record_name(tx, name);
    tx.commit();
  }
  co_return StepResult{result};
}

Task<StepResult> Updater::extend(Snapshot& snapshot, Sent sent) {
  const off_t size = snapshot.metadata.status.st_size;
  if (size < sent.version.size || snapshot.local.links != 1) co_return StepResult::superseded();
  // A closed file must never be seen half written, so it grows in place only by one small write.
  constexpr off_t kMostInOneWrite = 64 << 10;
  if (!sent.was_open && (!snapshot.local.writes.is_reopened() || size - sent.version.size > kMostInOneWrite))
    co_return StepResult::superseded();
  bool only_grew = false;
  co_await context_.loop.call_locally(
      "compare", [&] { return only_grew = sent.prints.match(snapshot.source.get(), sent.version.size), 0; });
  if (!only_grew) co_return StepResult::superseded();
  const auto is_ours = [&](const view::Version& there) {
    return there.inode == sent.version.inode && sent.version.matches(there);
  };
  const Copier::Options options{.start = sent.version.size, .prints = &sent.prints};
  const StepResult step = co_await write_in_place(snapshot, is_ours, options, false);
  if (step.failed()) co_return step;
  context_.table.header().report.savings.bytes_by_extending += sent.version.size;
  snapshot.prints = std::move(sent.prints);
  co_return step;
}

Task<StepResult> Updater::overwrite(Snapshot& snapshot) {
  const std::optional<Placed> placed = read_entry(context_.table, snapshot.targets[0].entry);
  const Local& local = snapshot.local;
  const bool is_sparse = snapshot.metadata.status.st_blocks * 512 < snapshot.metadata.status.st_size;
  if (!placed || is_sparse || local.kind != Kind::file || local.links != 1 || local.content.is_truncated() ||
      snapshot.may_narrow || local.flushes.is_lossy())
    co_return StepResult::superseded();
  const view::Version known = placed->entry.version;
  const auto is_ours = [&](const view::Version& there) {
    return there.inode == known.inode && there.size <= snapshot.metadata.status.st_size &&
           (known.matches(there) || placed->entry.change.is_extending());
  };
  const Copier::Options options{.start = known.size, .fills_holes = true};
  const StepResult step = co_await write_in_place(snapshot, is_ours, options, true);
  co_return step;
}

Task<StepResult> Updater::write_in_place(Snapshot& snapshot, FunctionRef<bool(const view::Version&)> is_ours,
                                         Copier::Options options, bool rewrites_start) {
  view::Table& table = context_.table;
  Loop& loop = context_.loop;
  const Target& target = snapshot.targets[0];
  const off_t size = snapshot.metadata.status.st_size;
  const ApplyOptions how = options_for(snapshot);

  const OpenDirectory directory = co_await directories_.open(target.parent, Directories::Purpose::search);
  NameLock locked = co_await lock_name(context_, target.entry);
  const std::optional<Placed> placed = read_entry(table, target.entry);
  if (!directory.fd || !placed || placed->parent != target.parent || !placed->entry.state.is_flushed())
    co_return StepResult::superseded();
  Fd file;
  StepResult step{0, "open"};
  step.result = co_await loop.call("open", [&]() -> long {
    file = Fd{sys::open(directory.fd->get(), placed->name.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    struct stat there {};
    const bool is_usable =
        file && sys::fstat(file.get(), there) == 0 && there.st_nlink == 1 && is_ours(view::Version::of(there));
    return is_usable ? sys::fcntl(file.get(), F_SETFL, 0) : -ESTALE;
  });
  if (Transaction tx{table}; !step.failed() && table.alive(target.entry)) {
    tx.edit(target.entry.ref).change.begin_extend();
    locked.release(tx);
  }
  const auto wanted = [&] { return table.read([&] { return snapshot.is_current(table); }); };
  const bool is_open = !step.failed();
  if (is_open) step = co_await copier_.copy(snapshot.source.get(), file.get(), size, wanted, options);
  // What the base has is overwritten only once all that needs room has found it, and is otherwise left as it was.
  if (is_open && rewrites_start) {
    if (!step.failed()) step.result = excuse_unsupported_sync(co_await loop.sync(file.get()));
    const Copier::Options from_start{.fills_holes = true};
    if (step.failed()) {
      co_await loop.call("truncate", [&] { return sys::call(SYS_ftruncate, file.get(), options.start); });
    } else {
      step = co_await copier_.copy(snapshot.source.get(), file.get(), options.start, wanted, from_start);
    }
  }
  if (!step.failed()) {
    step.result = co_await loop.call("set metadata", [&]() -> long {
      const long applied = apply_metadata(snapshot.metadata, file.get(), how, snapshot.on_base).result;
      return applied < 0 ? applied : excuse_unsupported_sync(sys::call(SYS_fsync, file.get()));
    });
  }
  if (file) {
    const long closed = co_await loop.close(file.release());
    if (!step.failed()) step.result = closed;
  }
  if (step.failed()) co_return step;

  locked = co_await lock_name(context_, target.entry);
  Transaction tx{table};
  locked.release(tx);
  if (!table.alive(target.entry) || tx[target.entry.ref].local != snapshot.handle.ref ||
      !tx[target.entry.ref].state.is_flushed() || !tx.reserve())
    co_return StepResult::superseded();
  snapshot.record_name(tx, target);
  table.header().report.bytes_flushed += size - (rewrites_start ? 0 : options.start);
  co_return StepResult{};
}

}  // namespace sea::mover
