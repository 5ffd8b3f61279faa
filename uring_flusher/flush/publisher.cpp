#include "uring_flusher/flush/publisher.h"

#include <unistd.h>

#include "support/log.h"
#include "uring_flusher/common/flush_status.h"
#include "uring_flusher/flush/lock_file.h"
#include "view/resolve/metadata_cache.h"

namespace sea::mover {
namespace {

constexpr off_t kWorthExtending = 1 << 20;

bool may_inherit_acl(view::Table& table, Handle<Entry> directory) {
  return table.read([&] { return view::directory_of(table, directory.ref).has_default_acl(); });
}

// Blocks. Tasks often each write the same settings or the same compiled module.
bool have_same_contents(At first, At second) {
  constexpr size_t kBlock = 1 << 20;
  std::array<Fd, 2> files;
  std::array<std::string, 2> blocks;
  for (size_t index = 0; index < files.size(); ++index) {
    const At at = index == 0 ? first : second;
    files[index] = Fd{sys::open(at.dir, at.path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
  }
  do {
    for (size_t index = 0; index < files.size(); ++index) {
      blocks[index].resize(kBlock);
      const long got = sys::call(SYS_read, files[index].get(), blocks[index].data(), kBlock);
      if (got < 0) return false;
      blocks[index].resize(got);
    }
  } while (blocks[0] == blocks[1] && !blocks[0].empty());
  return blocks[0] == blocks[1];
}

void report_sharing(Context& context, Handle<Entry> entry) {
  view::Table& table = context.table;
  std::string glob;
  for (const char c : table.read([&] { return relative_path(table, entry.ref); })) {
    const bool is_plain = c > ' ' && c < 0x7f && std::strchr("*?[]{}$\\'\",", c) == nullptr;
    if (is_plain || !glob.ends_with('*')) glob += is_plain ? c : '*';
  }
  context.report_wrong_result(
      "tasks on several nodes wrote " + printable(path_of(table, entry)) +
      ", and each node had its own copy, so it may be incomplete. Run again with a --policy that has:\n"
      "  [[rule]]\n  glob = \"" +
      glob + "\"\n  action = \"direct\"");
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
  const ApplyOptions options{.may_have_acl = may_inherit_acl(table, target.parent)};
  bool theirs = false;
  const long result = co_await context_.loop.call("touch", [&]() -> long {
    const Fd file{
        sys::open(at.dir, at.path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, snapshot.metadata.status.st_mode & 0777)};
    theirs = file.get() == -EEXIST;
    if (!file) return theirs ? sys::stat(at.dir, at.path, snapshot.on_base) : file.get();
    const long applied = apply_metadata(snapshot.metadata, file.get(), options, snapshot.on_base).result;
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
    snapshot.record_name(tx, target.entry.ref);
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
      step = {0, "link"};
      step.result = co_await context_.loop.call("link", [&] {
        return sys::call(SYS_linkat, first.directory.fd->get(), first.temporary.text.c_str(),
                         target.directory.fd->get(), target.temporary.text.c_str(), 0);
      });
    } else if (snapshot.local.kind == Kind::symlink) {
      step = co_await write_link(snapshot, target);
    } else {
      step = co_await write_file(snapshot, target);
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

Task<StepResult> Publisher::write_file(Snapshot& snapshot, Target& target) {
  Loop& loop = context_.loop;
  view::Table& table = context_.table;
  const struct stat& source = snapshot.metadata.status;
  const ApplyOptions options{.may_have_acl = may_inherit_acl(table, target.parent)};
  // With its final mode where that is safe, which saves a round trip.
  const bool plain = snapshot.metadata.attributes.empty() && !options.may_have_acl && source.st_gid == getegid();
  const long opened = co_await loop.open(target.directory.at(target.temporary.text), O_WRONLY | O_CREAT | O_EXCL,
                                         plain ? source.st_mode & 0777 : 0600);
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
      return (step = apply_metadata(snapshot.metadata, file.get(), options, snapshot.on_base)).result;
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

Task<StepResult> Publisher::write_link(Snapshot& snapshot, Target& target) {
  const At at = target.directory.at(target.temporary.text);
  const struct stat& source = snapshot.metadata.status;
  const long result = co_await context_.loop.call("symlink", [&]() -> long {
    if (const long error = sys::call(SYS_symlinkat, snapshot.link_target.c_str(), at.dir, at.path)) return error;
    // Not every file system keeps these for a link.
    const std::array<timespec, 2> times{source.st_atim, source.st_mtim};
    sys::call(SYS_utimensat, at.dir, at.path, times.data(), AT_SYMLINK_NOFOLLOW);
    const int error = sys::stat(at.dir, at.path, snapshot.on_base);
    if (error == 0 && (snapshot.on_base.st_uid != source.st_uid || snapshot.on_base.st_gid != source.st_gid)) {
      sys::call(SYS_fchownat, at.dir, at.path, source.st_uid, source.st_gid, AT_SYMLINK_NOFOLLOW);
    }
    return error;
  });
  co_return StepResult{result, "create the link"};
}

Task<StepResult> Publisher::rename_under_lock_file(Snapshot& snapshot, Target& target) {
  const auto rename = [&] { return rename_into_place(snapshot, target); };
  const std::optional<Placed> placed =
      context_.table.settings().spans_nodes ? read_entry(context_.table, target.entry) : std::nullopt;
  StepResult step;
  if (placed)
    step = co_await with_lock_file(context_.loop, target.directory, placed->name, target.temporary.text,
                                   context_.recovering, rename);
  if (!placed) step = co_await rename();
  co_return step;
}

// Between nodes the last whole write wins. But it does not win over newer work, over what an unintercepted process of
// this job wrote, or among the nodes of one step, which may each have written a part. Then this file takes another
// name.
Task<StepResult> Publisher::make_way_for_others(const Snapshot& snapshot, const Target& target, const Placed& placed) {
  view::Table& table = context_.table;
  const Entry& entry = placed.entry;
  const bool passed_through = table.state().passes_through() || table.state().distrust_before > entry.checked_at;
  const bool spans_nodes = table.settings().spans_nodes;
  const bool has_lost_files = context_.has_lost_files();
  if (!context_.recovering && !has_lost_files && !spans_nodes && !(passed_through && entry.state.is_flushed()))
    co_return StepResult{};
  const At at = target.directory.at(placed.name);
  struct stat there {};
  const long found = co_await context_.loop.stat(at, there);
  if (found < 0) co_return StepResult{found == -ENOENT ? 0 : found, "stat"};
  bool is_expected = temporaries_.accounts_for(target.entry, there);
  if (!is_expected && spans_nodes && there.st_size == snapshot.on_base.st_size) {
    co_await context_.loop.call(
        "compare", [&] { return is_expected = have_same_contents(at, target.directory.at(target.temporary.text)), 0; });
  }
  const bool is_last_trace =
      has_lost_files && (entry.is_preexisting() || table.read([&] {
        return view::may_hold_original(table, entry) && FlushStatus::of(table, snapshot.handle.ref).replaces;
      }));
  if (is_expected && !is_last_trace) co_return StepResult{};
  if (spans_nodes && !has_lost_files && !context_.recovering) report_sharing(context_, target.entry);
  if (!context_.recovering) Transaction{table}.edit_state().integrity.doubt();
  co_return set_aside(context_, target.entry, !is_expected) ? StepResult{}
                                                            : StepResult{-EEXIST, "keep both versions of"};
}

Task<StepResult> Publisher::rename_into_place(Snapshot& snapshot, Target& target) {
  view::Table& table = context_.table;
  const KeyedSemaphore::Permit pass = co_await renames_.enter(target.parent.serial);
  NameLock locked = co_await lock_name(context_, target.entry);
  std::optional<Placed> placed = read_entry(table, target.entry);
  if (!placed || placed->parent != target.parent || placed->entry.local != snapshot.handle.ref)
    co_return StepResult::superseded();

  const StepResult way = co_await make_way_for_others(snapshot, target, *placed);
  if (way.failed()) co_return way;
  placed = read_entry(table, target.entry);
  {
    Transaction tx{table};
    if (!placed || !table.alive(target.entry) || !snapshot.is_current(table)) co_return StepResult::superseded();
    view::Temporary& record = tx.edit(target.temporary.record.ref);
    record.target = target.entry;
    record.version = view::Version::of(snapshot.on_base);
    tx.edit(target.entry.ref).change.begin_rename();
  }
  const long renamed =
      co_await context_.loop.rename(target.directory.at(target.temporary.text), target.directory.at(placed->name));
  if (renamed < 0) co_return StepResult{renamed, "rename a finished copy to"};

  Transaction tx{table};
  if (!tx.reserve()) co_return StepResult{-ENOSPC, "record the flush of"};
  locked.release(tx);
  if (table.alive(target.entry)) snapshot.record_name(tx, target.entry.ref);
  temporaries_.end(tx, target.temporary);
  co_return StepResult{};
}

}  // namespace sea::mover
