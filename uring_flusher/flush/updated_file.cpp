#include "uring_flusher/flush/updated_file.h"

#include "support/backoff.h"
#include "support/log.h"
#include "table/inode_map.h"
#include "uring_flusher/flush/creation.h"
#include "uring_flusher/io/copier.h"
#include "view/resolve/metadata_cache.h"

namespace sea::mover {
namespace {

// The job's descriptor stays good when the file is made read-only, so its later changes must still arrive.
long open_despite_mode(At at, int flags) {
  struct stat status {};
  if (view::stat_afresh(at, status) != 0 || !S_ISREG(status.st_mode) || (status.st_mode & 0600) == 0600 ||
      sys::chmod(at.dir, at.path, (status.st_mode & 07777) | 0600) != 0)
    return -EACCES;
  const long opened = sys::open(at.dir, at.path, flags | O_CLOEXEC);
  const auto restore = [&] { return sys::chmod(at.dir, at.path, status.st_mode & 07777); };
  if (const int error = restore() == 0 ? 0 : restore())
    log::warn(IoError{-error, "put back the mode of", at.path}.message() + ", so its owner may now read and write it");
  return opened;
}

}  // namespace

Task<StepResult> UpdatedFile::open(int flags) {
  view::Table& table = context_.table;
  const Snapshot::Target& target = snapshot_.targets[0];
  const bool may_create = (flags & O_APPEND) != 0;
  StepResult step{-ENOENT, "open"};
  view::Version known;
  for (const auto purpose : {Directories::Purpose::search, Directories::Purpose::add}) {
    const bool creates = purpose == Directories::Purpose::add;
    if (step.result != -ENOENT || (creates ? !may_create : may_create && !snapshot_.all_flushed)) continue;
    locked_ = NameLock{};
    const OpenDirectory directory = co_await directories_.open(target.parent, purpose);
    if (directory.is_gone() && !creates) continue;
    if (!directory.fd)
      co_return directory.error ? StepResult{-directory.error.code, "open the directory of"} : StepResult::superseded();
    locked_ = co_await lock_name(context_, target.entry);
    const std::optional<Placed> placed = read_entry(table, target.entry);
    if (!placed || placed->parent != target.parent || placed->entry.local != snapshot_.handle.ref ||
        !read_local(table, snapshot_.handle).value_or(Local{}).update)
      co_return StepResult::superseded();
    known = placed->entry.version;
    if (creates) step = co_await create(directory, placed->name);
    if (creates && step.result != -EEXIST) break;
    const At at = directory.at(placed->name);
    const int all_flags = O_RDWR | O_NOFOLLOW | flags;
    long opened = co_await context_.loop.open(at, all_flags);
    if (opened == -EACCES)
      opened = co_await context_.loop.call("open", [&] { return open_despite_mode(at, all_flags); });
    file_ = Fd{static_cast<int>(opened)};
    step = {opened, "open"};
  }
  if (!step.failed()) step = co_await take_turn();
  is_shared_ = is_created_ ? snapshot_.local.flushes.ever_flushed() : !known.matches(view::Version::of(before_));
  is_shared_ |= !is_created_ && before_.st_mode != snapshot_.metadata.status.st_mode;
  co_return step;
}

Task<StepResult> UpdatedFile::create(const OpenDirectory& directory, std::string name) {
  view::Table& table = context_.table;
  const Snapshot::Target& target = snapshot_.targets[0];
  Transaction{table}.edit(target.entry.ref).change.begin_create();
  Creation creation{context_, snapshot_.local, snapshot_.metadata, target.parent};
  const long opened = co_await creation.make_file(directory.at(name));
  file_ = Fd{static_cast<int>(opened)};
  if (Transaction tx{table}; table.alive(target.parent) && tx.reserve())
    directories_.note_change(tx, target.parent.ref);
  if (!file_) co_return StepResult{opened, "create"};
  is_created_ = true;
  ApplyOptions options = creation.options();
  options.times = false;
  const long result = co_await context_.loop.call("set metadata", [&]() -> long {
    const long applied = apply_metadata(snapshot_.metadata, file_.get(), options, before_).result;
    return applied < 0 ? applied : sys::fcntl(file_.get(), F_SETFL, O_APPEND);
  });
  co_return StepResult{result, "create"};
}

// An append is not atomic across the clients of NFS, nor is a write to part of a page. A lock makes both so among
// movers, and has the client look at the file afresh. It is on a byte that no file reaches, so that only a lock on the
// whole file is in its way, and the holder of such a lock is not waited for long.
Task<StepResult> UpdatedFile::take_turn() {
  constexpr off_t kFarByte = off_t{1} << 62;
  for (Backoff backoff{2 * kMillisecond, 50 * kMillisecond, 2 * kSecond};;) {
    const bool is_last_try = backoff.has_timed_out();
    const long result = co_await context_.loop.call("lock", [&]() -> long {
      const struct flock range { F_WRLCK, SEEK_SET, kFarByte, 1, 0 };
      if (sys::call(SYS_fcntl, file_.get(), F_OFD_SETLK, &range) == -EAGAIN && !is_last_try) return -EAGAIN;
      return view::stat_afresh({file_.get(), ""}, before_);
    });
    if (result != -EAGAIN || is_last_try)
      co_return StepResult{result == 0 && !S_ISREG(before_.st_mode) ? -EINVAL : result, "open"};
    co_await context_.loop.sleep(backoff.next_pause());
  }
}

long UpdatedFile::sync() {
  const long result = excuse_unsupported_sync(sys::call(SYS_fsync, file_.get()));
  if (result < 0) failed_sync_ = result;
  return result;
}

long UpdatedFile::drop_cached_pages() {
  const long error = sync();
  return error != 0 ? error : excuse_unsupported_sync(sys::call(SYS_fadvise64, file_.get(), 0, 0, POSIX_FADV_DONTNEED));
}

Task<StepResult> UpdatedFile::close(StepResult step, FunctionRef<void()> undo) {
  if (!file_) co_return step;
  if (!step.failed()) step.name = "write";
  step.result = co_await context_.loop.call("sync", [&]() -> long {
    const long result = step.failed() ? step.result : sync();
    if (result < 0) return undo(), result;
    // Tools such as make compare it with the times of files that the job wrote afterwards.
    const std::array<timespec, 2> times{{{0, UTIME_OMIT}, snapshot_.metadata.status.st_mtim}};
    if (!is_shared_) sys::call(SYS_utimensat, file_.get(), nullptr, times.data(), 0);
    return sys::fstat(file_.get(), snapshot_.on_base);
  });
  const Handle<Entry> entry = snapshot_.targets[0].entry;
  if (failed_sync_ < 0 && read_entry(context_.table, entry).value_or(Placed{}).entry.use.is_written())
    report_lost_writes(context_, entry, failed_sync_);
  const long closed = co_await context_.loop.close(file_.release());
  co_return step.failed() ? step : StepResult{closed, "close"};
}

bool UpdatedFile::record(Transaction& tx) {
  view::Table& table = context_.table;
  const Snapshot::Target& target = snapshot_.targets[0];
  locked_.release(tx);
  if (!table.alive(snapshot_.handle) || !table.alive(target.entry) || !tx[snapshot_.handle.ref].update || !tx.reserve())
    return false;
  const Ref<Entry> ref = target.entry.ref;
  const bool is_another_file = tx[ref].on_base == Kind::none || tx[ref].version.inode != snapshot_.on_base.st_ino;
  Local& local = tx.edit(snapshot_.handle.ref);
  const bool is_shared = tx.edit(local.update).is_shared |= is_shared_;
  if (is_created_ && !local.flushes.ever_flushed()) ++table.header().report.files_flushed;
  view::record_status(tx, ref, snapshot_.on_base);
  if (!is_shared) snapshot_.show_as_local(tx, snapshot_.targets[0].entry, snapshot_.on_base, local.shown.inode);
  Entry& entry = tx.edit(ref);
  entry.state.flush();
  entry.change.settle();
  if (is_another_file) is_created_ ? entry.origin.create() : entry.origin.disown();
  local.flushes.arrive();
  return true;
}

}  // namespace sea::mover
