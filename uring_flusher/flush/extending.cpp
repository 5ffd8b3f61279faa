// How the flusher brings a checkpoint up to date by adding to it.
//
// This is the one case in which a file changes in place. It is safe because the base's file is already a part of one
// that was still open, and it grows from its end, in order: wherever we die, it is still the start of the job's file.
#include "uring_flusher/flush/flusher.h"

namespace sea::mover {

// Fails, for a whole new copy to be sent, if anything is not as expected.
Task<StepResult> Flusher::extend(Snapshot& copy, Sent sent) {
  constexpr long kCannot = -ECANCELED;
  view::Table& table = context_.table;
  Loop& loop = context_.loop;
  const Target& target = copy.targets[0];
  const off_t size = copy.metadata.status.st_size;
  if (size < sent.version.size || copy.local.links != 1) co_return StepResult{kCannot};
  const long only_grew = co_await loop.call_locally(
      "compare", [&] { return sent.prints.match(copy.source.get(), sent.version.size) ? 1 : 0; });
  if (only_grew != 1) co_return StepResult{kCannot};

  const OpenDirectory directory = co_await directories_.open(target.parent, Directories::Purpose::search);
  NameLock locked = co_await lock_name(context_, target.entry);
  const std::optional<Placed> placed = read_entry(table, target.entry);
  if (!directory.fd || !placed || placed->parent != target.parent || !placed->entry.published)
    co_return StepResult{kCannot};
  Fd file;
  StepResult step{0, "open"};
  step.result = co_await loop.call("open", [&]() -> long {
    file = Fd{sys::open(directory.fd->get(), placed->name.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    struct stat there {};
    const bool is_ours = file && sys::fstat(file.get(), there) == 0 && there.st_nlink == 1 &&
                         there.st_ino == sent.version.inode && sent.version.matches(view::Version::of(there));
    return is_ours ? sys::fcntl(file.get(), F_SETFL, 0) : kCannot;
  });
  if (Transaction tx{table}; !step.failed() && table.alive(target.entry)) {
    tx.edit(target.entry.ref).being_extended = tx.edit(target.entry.ref).written = true;
    locked.release(tx);
  }
  const auto wanted = [&] { return table.read([&] { return is_current(copy); }); };
  const Copier::Options options{.start = sent.version.size, .prints = &sent.prints};
  if (!step.failed()) step = co_await copier_.copy(copy.source.get(), file.get(), size, wanted, options);
  if (!step.failed()) {
    step.result = co_await loop.call("set metadata", [&]() -> long {
      const long applied = apply_metadata(copy.metadata, file.get(), {.has_attributes = true}, copy.published).result;
      return applied < 0 ? applied : sys::call(SYS_fsync, file.get());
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
  if (!table.alive(target.entry) || tx[target.entry.ref].local != copy.handle.ref || !tx[target.entry.ref].published ||
      !tx.reserve())
    co_return StepResult{kCannot};
  record_name(tx, copy, target.entry.ref);
  table.header().report.bytes_flushed += size - sent.version.size;
  table.header().report.savings.bytes_by_extending += sent.version.size;
  copy.prints = std::move(sent.prints);
  co_return StepResult{};
}

}  // namespace sea::mover
