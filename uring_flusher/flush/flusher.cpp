#include "uring_flusher/flush/flusher.h"

#include <unistd.h>

#include <bit>

#include "support/files.h"
#include "support/log.h"
#include "table/inode_map.h"
#include "uring_flusher/flush/lock_file.h"
#include "view/resolve/metadata_cache.h"
#include "view/space.h"

namespace sea::mover {
namespace {

using Purpose = Directories::Purpose;

// The job has changed or removed the file, and this copy is of no use.
constexpr long kSuperseded = -ECANCELED;
constexpr long kNothingToDo = 1;
constexpr off_t kWorthExtending = 1 << 20;
constexpr Nanoseconds kClockTick = 20 * kMillisecond;

bool may_inherit_acl(view::Table& table, Handle<Entry> directory) {
  return table.read([&] { return view::directory_of(table, directory.ref).default_acl.size != 0; });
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

void report_sharing(view::Table& table, Handle<Entry> entry) {
  std::string glob;
  for (const char c : table.read([&] { return relative_path(table, entry.ref); })) {
    const bool is_plain = c > ' ' && c < 0x7f && std::strchr("*?[]{}$\\'\",", c) == nullptr;
    if (is_plain || !glob.ends_with('*')) glob += is_plain ? c : '*';
  }
  log::error("tasks on several nodes wrote " + printable(path_of(table, entry)) +
             ", and each node had its own copy, so it may be incomplete. Run again with a --policy that has:\n"
             "  [[rule]]\n  glob = \"" +
             glob + "\"\n  action = \"direct\"");
}

bool could_be_stale(int error) { return error == ENOENT || error == ESTALE || error == EACCES; }

}  // namespace

long Flusher::take_snapshot(Snapshot& copy) {
  view::Table& table = context_.table;
  Transaction tx{table};
  if (!table.alive(copy.handle)) return kNothingToDo;
  copy.local = tx[copy.handle.ref];
  copy.taken_at = tx.now();
  for (const Ref<Entry> name : names_of(table, copy.handle.ref)) {
    if (!copy.options.scratch_too && stays_local(view::action_of(table, name))) continue;
    copy.targets.push_back({table.handle(name), table.handle(tx[name].parent)});
    copy.all_published &= tx[name].published;
    copy.may_narrow &= !copy.local.unpacked && view::decision_at(table, tx[name].parent, tx[tx[name].name]).narrow;
  }
  // The job may be about to use the base's file in place of this one.
  if (copy.local.narrowed && (copy.options.scratch_too || !copy.may_narrow)) copy.all_published = false;
  const bool behind = copy.local.dirty() && copy.local.dirty_since <= copy.options.as_of;
  if (copy.targets.empty() || (copy.all_published && !behind)) return kNothingToDo;

  if (copy.local.kind == Kind::symlink) {
    const view::TierPath path = view::path_in_tier(table, copy.handle, copy.local.tier, Kind::symlink);
    const int error = sys::stat(AT_FDCWD, path.c_str(), copy.metadata.status);
    copy.link_target = read_link(path.c_str());
    return error;
  }
  copy.source = open_local(tx, copy.handle);
  if (!copy.source) return copy.source.get();
  copy.has_writer = writers_.has_writer(copy.local, copy.source.get());
  if (copy.has_writer && !copy.options.insist) return kNothingToDo;
  copy.metadata = Metadata::read(copy.source.get());
  copy.settled = to_nanoseconds(copy.metadata.status.st_ctim) + kClockTick < sys::file_time();
  view::charge(tx, copy.handle.ref, copy.metadata.status);
  return 0;
}

bool Flusher::is_current(const Snapshot& copy) const {
  const view::Table& table = context_.table;
  const Local& local = table[copy.handle.ref];
  return table.alive(copy.handle) && local.rewrites == copy.local.rewrites &&
         (copy.options.insist || local.changes == copy.local.changes);
}

Task<IoError> Flusher::flush(Handle<Local> local, FlushOptions options) {
  constexpr int kMostAttempts = 50;
  const KeyedSemaphore::Permit pass = co_await files_.enter(local.serial);
  for (int attempt = 1, errors = 0;; ++attempt) {
    Snapshot copy{local, options};
    const IoError error = co_await flush_once(copy);
    if (error.code == -kSuperseded) {
      if (!options.insist) co_return IoError{};
      if (attempt == kMostAttempts) co_return IoError{EBUSY, "take a whole copy of", error.path};
    } else if (could_be_stale(error.code) && errors++ == 0) {
      directories_.close_all();
    } else {
      co_return error;
    }
  }
}

Task<IoError> Flusher::flush_once(Snapshot& copy) {
  view::Table& table = context_.table;
  const long state = take_snapshot(copy);
  if (state == kNothingToDo) co_return IoError{};
  if (state == -ENOENT) report_wipe(context_);
  if (state < 0) co_return error_at(table, state, "read the local copy of", copy.targets[0].entry);

  const auto checkpoint = checkpoints_.find(copy.handle.serial);
  const bool unchanged = copy.all_published && !copy.local.mapped && checkpoint != checkpoints_.end() &&
                         checkpoint->second == copy.signature();
  StepResult updated{kSuperseded};
  if (!unchanged && copy.all_published && !copy.local.data_unsaved && copy.local.kind == Kind::file)
    updated = co_await update_metadata(copy);
  auto sent = extendable_.extract(copy.handle.serial);
  if (sent && (unchanged || !updated.failed()) && copy.has_writer) {
    if (!unchanged) sent.mapped().version = view::Version::of(copy.published);
    extendable_.insert(std::move(sent));
  } else if (sent && !unchanged && updated.failed() && copy.all_published && (copy.has_writer || !copy.may_narrow)) {
    updated = co_await extend(copy, std::move(sent.mapped()));
    copy.sent = !updated.failed();
  }
  IoError error;
  const bool only_touched = copy.local.tentative && copy.metadata.status.st_size == 0 && !copy.all_published;
  if (only_touched) {
    error = co_await touch(copy);
  } else if (!unchanged && updated.failed()) {
    co_await choose_precision(copy);
    error = co_await publish(copy);
  }
  if (!error) record_clean(copy);
  co_return error;
}

Task<> Flusher::choose_precision(Snapshot& copy) {
  constexpr size_t kMostWarnings = 10;
  if (!copy.may_narrow || copy.local.kind != Kind::file || (copy.has_writer && !copy.options.scratch_too)) co_return {};
  NarrowedArray array{
      "it had to be on the base while the job could still read it, for lack of room or for a program that Sea cannot "
      "see into"};
  if (!copy.options.scratch_too)
    co_await context_.loop.call_locally(
        "narrow", [&] { return array = NarrowedArray::of(copy.source.get(), copy.metadata.status.st_size), 0; });
  if (array.objection.empty()) {
    copy.narrowed = std::move(array);
    // First, so that wherever we die nothing takes the base's file for the job's.
    if (Transaction tx{context_.table}; context_.table.alive(copy.handle)) tx.edit(copy.handle.ref).narrowed = true;
  } else if (kept_wide_.insert(copy.handle.serial).second) {
    ++context_.table.header().report.savings.files_not_narrowed;
    (kept_wide_.size() <= kMostWarnings ? log::warn
                                        : log::debug)(printable(path_of(context_.table, copy.handle)) +
                                                      " is flushed unchanged, and not as float16: " + array.objection);
  }
  co_return {};
}

void Flusher::count_published(const Snapshot& copy) {
  view::Report& report = context_.table.header().report;
  view::Savings& savings = report.savings;
  const struct stat& status = copy.metadata.status;
  const int64_t size =
      copy.narrowed ? copy.narrowed->size() : std::min<int64_t>(status.st_size, status.st_blocks * 512);
  if (!copy.local.travelled) ++report.files_flushed;
  report.bytes_flushed += size;
  (copy.narrowed ? savings.bytes_by_narrowing : savings.bytes_in_holes) += status.st_size - size;
  if (copy.local.narrowed && !copy.narrowed)
    savings.bytes_by_narrowing = std::max<int64_t>(savings.bytes_by_narrowing - status.st_size / 2, 0);
  if (copy.narrowed.has_value() != copy.local.narrowed) savings.files_narrowed += copy.narrowed ? 1 : -1;
  if (copy.narrowed && copy.narrowed->largest_error > std::bit_cast<double>(savings.largest_error.load()))
    savings.largest_error = std::bit_cast<int64_t>(copy.narrowed->largest_error);
}

// Fails, for a whole new copy to be sent, if anything is not as expected.
Task<StepResult> Flusher::update_metadata(Snapshot& copy) {
  view::Table& table = context_.table;
  const Target& target = copy.targets[0];
  const OpenDirectory directory = co_await directories_.open(target.parent, Purpose::search);
  NameLock locked = co_await lock_name(context_, target.entry);
  const std::optional<Placed> placed = read_entry(table, target.entry);
  if (!directory.fd || !placed || placed->parent != target.parent || !placed->entry.published)
    co_return StepResult{kSuperseded};
  const long result = co_await context_.loop.call("update metadata", [&]() -> long {
    const Fd file{sys::open(directory.fd->get(), placed->name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
    if (!file || sys::fstat(file.get(), copy.published) != 0 ||
        !placed->entry.version.matches(view::Version::of(copy.published)))
      return kSuperseded;
    return apply_metadata(copy.metadata, file.get(), {.has_attributes = true}, copy.published).result;
  });
  Transaction tx{table};
  locked.release(tx);
  for (const Target& name : copy.targets) {
    if (result >= 0 && table.alive(name.entry) && tx[name.entry.ref].local == copy.handle.ref && tx.reserve())
      record_name(tx, copy, name.entry.ref);
    tx.commit();
  }
  co_return StepResult{result};
}

// An empty file is whole as soon as it exists, and one that was only touched gives way to another node's.
Task<IoError> Flusher::touch(Snapshot& copy) {
  view::Table& table = context_.table;
  const Target& target = copy.targets[0];
  const OpenDirectory directory = co_await directories_.open(target.parent, Purpose::add);
  if (directory.error) co_return directory.error;
  const KeyedSemaphore::Permit pass = co_await renames_.enter(target.parent.serial);
  NameLock locked = co_await lock_name(context_, target.entry);
  const std::optional<Placed> placed = read_entry(table, target.entry);
  if (!directory.fd || !placed || placed->parent != target.parent || placed->entry.local != copy.handle.ref)
    co_return IoError{-kSuperseded};
  {
    Transaction tx{table};
    tx.edit(target.entry.ref).in_doubt = true;
  }
  const At at = directory.at(placed->name);
  const ApplyOptions options{.may_have_acl = may_inherit_acl(table, target.parent)};
  bool theirs = false;
  const long result = co_await context_.loop.call("touch", [&]() -> long {
    const Fd file{
        sys::open(at.dir, at.path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, copy.metadata.status.st_mode & 0777)};
    theirs = file.get() == -EEXIST;
    if (!file) return theirs ? sys::stat(at.dir, at.path, copy.published) : file.get();
    const long applied = apply_metadata(copy.metadata, file.get(), options, copy.published).result;
    return applied < 0 ? applied : sys::call(SYS_fsync, file.get());
  });
  if (result < 0 && result != -EINVAL) co_return error_at(table, result, "create", target.entry);

  Transaction tx{table};
  locked.release(tx);
  if (!table.alive(target.entry) || !table.alive(copy.handle) || !tx.reserve()) co_return IoError{-kSuperseded};
  // An earlier try of ours may have got this far, and then only its metadata is left to do.
  const bool earlier_try =
      theirs && placed->entry.in_doubt && S_ISREG(copy.published.st_mode) && copy.published.st_size == 0;
  if (!theirs || earlier_try) record_name(tx, copy, target.entry.ref);
  tx.edit(target.entry.ref).in_doubt = false;
  directories_.note_change(tx, target.parent.ref);
  if (!theirs && !copy.local.travelled) ++table.header().report.files_flushed;
  if (earlier_try) co_return IoError{-kSuperseded};
  if (!theirs) co_return IoError{};
  // If the job has it open it may be a lock, which must keep its inode. It then stands for the other.
  const bool unused = tx[copy.handle.ref].changes == copy.local.changes && !copy.has_writer &&
                      WriterProbe::take_lease(copy.source.get(), F_WRLCK) != WriterProbe::Lease::refused;
  if (unused) view::detach_local(tx, target.entry.ref);
  view::record_status(tx, target.entry.ref, copy.published);
  tx.edit(target.entry.ref).published = !unused;
  tx.commit();
  sys::fcntl(copy.source.get(), F_SETLEASE, F_UNLCK);
  co_return IoError{};
}

Task<IoError> Flusher::publish(Snapshot& copy) {
  view::Table& table = context_.table;
  IoError error;
  Target& first = copy.targets[0];
  for (Target& target : copy.targets) {
    target.directory = co_await directories_.open(target.parent, Purpose::add);
    if (target.directory.fd) target.temporary = temporaries_.begin(target.parent);
    StepResult step{kSuperseded};
    if (!target.temporary.record) {
      if (target.directory.error) error = target.directory.error;
      if (target.temporary.table_is_full) step = {-ENOSPC, "record the flush of"};
    } else if (&target != &first) {
      step.name = "link";
      step.result = co_await context_.loop.call("link", [&] {
        return sys::call(SYS_linkat, first.directory.fd->get(), first.temporary.text.c_str(),
                         target.directory.fd->get(), target.temporary.text.c_str(), 0);
      });
    } else if (copy.local.kind == Kind::symlink) {
      step = co_await write_link(copy, target);
    } else {
      step = co_await write_file(copy, target);
    }
    if (!error) error = error_at(table, step.result, step.name, target.entry);
    if (error) break;
  }
  for (Target& target : copy.targets) {
    if (!error) {
      const StepResult step = co_await rename_under_lock_file(copy, target);
      error = error_at(table, step.result, step.name, target.entry);
    }
    if (error) co_await temporaries_.discard(target.temporary, target.directory);
  }
  if (error) co_return error;
  copy.sent = true;
  if (copy.local.kind == Kind::file) count_published(copy);
  co_return error;
}

Task<StepResult> Flusher::write_file(Snapshot& copy, Target& target) {
  Loop& loop = context_.loop;
  view::Table& table = context_.table;
  const struct stat& source = copy.metadata.status;
  const ApplyOptions options{.may_have_acl = may_inherit_acl(table, target.parent)};
  // With its final mode where that is safe, which saves a round trip.
  const bool plain = copy.metadata.attributes.empty() && !options.may_have_acl && source.st_gid == getegid();
  const long opened = co_await loop.open(target.directory.at(target.temporary.text), O_WRONLY | O_CREAT | O_EXCL,
                                         plain ? source.st_mode & 0777 : 0600);
  Fd file{static_cast<int>(opened)};
  if (!file) co_return StepResult{opened, "create"};

  const auto wanted = [&] { return table.read([&] { return is_current(copy); }); };
  if (copy.has_writer && source.st_size >= kWorthExtending) copy.prints.emplace();
  const Copier::Options how{0, copy.prints ? &*copy.prints : nullptr};
  StepResult step;
  if (copy.narrowed) step = co_await write_narrowed(loop, *copy.narrowed, copy.source.get(), file.get(), wanted);
  if (!copy.narrowed) step = co_await copier_.copy(copy.source.get(), file.get(), source.st_size, wanted, how);
  if (!step.failed()) {
    step.result = co_await loop.call("set metadata", [&] {
      return (step = apply_metadata(copy.metadata, file.get(), options, copy.published)).result;
    });
  }
  if (!step.failed()) {
    const long synced = co_await loop.sync(file.get());
    step = {synced == -EINVAL ? 0 : synced, "sync"};
  }
  if (step.result == -EIO) {
    const long cause = co_await loop.call("diagnose", [&] { return cause_of_lost_write(file.get(), source.st_size); });
    step = {cause, "write"};
  }
  const long closed = co_await loop.close(file.release());
  co_return step.failed() ? step : StepResult{closed, "close"};
}

Task<StepResult> Flusher::write_link(Snapshot& copy, Target& target) {
  const At at = target.directory.at(target.temporary.text);
  const struct stat& source = copy.metadata.status;
  const long result = co_await context_.loop.call("symlink", [&]() -> long {
    if (const long error = sys::call(SYS_symlinkat, copy.link_target.c_str(), at.dir, at.path)) return error;
    // Not every file system keeps these for a link.
    const std::array<timespec, 2> times{source.st_atim, source.st_mtim};
    sys::call(SYS_utimensat, at.dir, at.path, times.data(), AT_SYMLINK_NOFOLLOW);
    const int error = sys::stat(at.dir, at.path, copy.published);
    if (error == 0 && (copy.published.st_uid != source.st_uid || copy.published.st_gid != source.st_gid)) {
      sys::call(SYS_fchownat, at.dir, at.path, source.st_uid, source.st_gid, AT_SYMLINK_NOFOLLOW);
    }
    return error;
  });
  co_return StepResult{result, "create the link"};
}

Task<StepResult> Flusher::rename_under_lock_file(Snapshot& copy, Target& target) {
  const auto rename = [&] { return rename_into_place(copy, target); };
  const std::optional<Placed> placed =
      context_.table.settings().spans_nodes != 0 ? read_entry(context_.table, target.entry) : std::nullopt;
  StepResult step;
  if (placed)
    step = co_await with_lock_file(context_.loop, target.directory, placed->name, context_.recovering, rename);
  if (!placed) step = co_await rename();
  co_return step;
}

Task<StepResult> Flusher::rename_into_place(Snapshot& copy, Target& target) {
  view::Table& table = context_.table;
  const KeyedSemaphore::Permit pass = co_await renames_.enter(target.parent.serial);
  NameLock locked = co_await lock_name(context_, target.entry);
  std::optional<Placed> placed = read_entry(table, target.entry);
  if (!placed || placed->parent != target.parent || placed->entry.local != copy.handle.ref)
    co_return StepResult{kSuperseded};

  // Between nodes the last whole write wins, but not over newer work, nor over what an unintercepted process of this
  // job wrote.
  const bool visited = table.state().unintercepted > 0 || table.state().distrust_before > placed->entry.checked_at;
  // Nor among the nodes of one step, which may each have written a part.
  const bool spans_nodes = table.settings().spans_nodes != 0;
  if (context_.recovering || context_.files_lost || spans_nodes || (visited && placed->entry.published)) {
    struct stat there {};
    const long found = co_await context_.loop.stat(target.directory.at(placed->name), there);
    if (found < 0 && found != -ENOENT) co_return StepResult{found, "stat"};
    const view::Version& known = placed->entry.version;
    const bool half_extended = placed->entry.being_extended && there.st_ino == known.inode &&
                               there.st_size >= known.size && there.st_size <= copy.metadata.status.st_size;
    const bool expected =
        placed->entry.on_base != Kind::none && (known.matches(view::Version::of(there)) || half_extended);
    long is_alike = 0;
    if (found == 0 && !expected && spans_nodes && there.st_size == copy.published.st_size) {
      is_alike = co_await context_.loop.call("compare", [&] {
        return have_same_contents(target.directory.at(placed->name), target.directory.at(target.temporary.text)) ? 1
                                                                                                                 : 0;
      });
    }
    if (found == 0 && ((!expected && is_alike != 1) || (context_.files_lost && placed->entry.precious()))) {
      if (spans_nodes && !context_.files_lost) report_sharing(table, target.entry);
      if (!set_aside(context_, target.entry)) co_return StepResult{-EEXIST, "keep both versions of"};
      context_.compromised |= !context_.recovering;
      placed = read_entry(table, target.entry);
    }
  }
  {
    Transaction tx{table};
    if (!placed || !table.alive(target.entry) || !is_current(copy)) co_return StepResult{kSuperseded};
    view::Temporary& record = tx.edit(target.temporary.record.ref);
    record.target = target.entry;
    record.version = view::Version::of(copy.published);
    tx.edit(target.entry.ref).in_doubt = true;
  }
  const long renamed =
      co_await context_.loop.rename(target.directory.at(target.temporary.text), target.directory.at(placed->name));
  if (renamed < 0) co_return StepResult{renamed, "rename a finished copy to"};

  Transaction tx{table};
  if (!tx.reserve()) co_return StepResult{-ENOSPC, "record the flush of"};
  locked.release(tx);
  if (table.alive(target.entry)) record_name(tx, copy, target.entry.ref);
  temporaries_.end(tx, target.temporary);
  co_return StepResult{};
}

void Flusher::record_name(Transaction& tx, const Snapshot& copy, Ref<Entry> ref) {
  view::Table& table = context_.table;
  view::count_link(tx, ref, true);
  const view::Identity replaced{copy.published.st_dev, tx[ref].version.inode};
  if (tx[ref].on_base != Kind::none && replaced.inode == copy.local.shown.inode) {
    // The job goes on seeing that number, which the base is now free to give to another file.
    view::InodeMapping& freed = view::edit_mapping(tx, replaced);
    freed.shown_inode = view::invent_inode(table, table.new_serial());
    freed.stored_mtime = freed.shown_mtime = 0;
  } else if (tx[ref].on_base != Kind::none) {
    view::remove_mapping(tx, replaced);
  }
  view::record_status(tx, ref, copy.published);
  view::InodeMapping& mapping = view::edit_mapping(tx, view::Identity::of(copy.published));
  mapping.entry = {};
  mapping.unlinked = false;
  mapping.shown_inode = copy.local.shown.inode;
  mapping.stored_mtime = to_nanoseconds(copy.published.st_mtim);
  mapping.shown_mtime = to_nanoseconds(copy.metadata.status.st_mtim);
  Entry& entry = tx.edit(ref);
  entry.published = entry.ours = true;
  entry.in_doubt = entry.opened = entry.written = entry.unsynced = entry.being_extended = false;
  if (table.alive(copy.handle)) tx.edit(copy.handle.ref).travelled = true;
}

void Flusher::record_clean(Snapshot& copy) {
  view::Table& table = context_.table;
  checkpoints_.erase(copy.handle.serial);
  if (!copy.has_writer) extendable_.erase(copy.handle.serial);
  Transaction tx{table};
  if (!table.alive(copy.handle)) return;
  for (const Ref<Entry> name : names_of(table, copy.handle.ref)) {
    const bool sent = std::any_of(copy.targets.begin(), copy.targets.end(),
                                  [&](const Target& target) { return target.entry.ref == name; });
    if (!sent) tx.edit(name).published = false;
    tx.commit();
  }
  Local& local = tx.edit(copy.handle.ref);
  local.hurried = false;
  if (copy.sent) local.narrowed = copy.narrowed.has_value();
  if (copy.prints && copy.has_writer)
    extendable_[copy.handle.serial] = {view::Version::of(copy.published), std::move(*copy.prints)};
  if (local.changes == copy.local.changes && !copy.has_writer) {
    local.dirty_since = 0;
    local.data_unsaved = local.mapped = false;
  } else {
    local.dirty_since = copy.taken_at;
    if (copy.settled) checkpoints_[copy.handle.serial] = copy.signature();
  }
  view::post_event(tx, copy.handle.ref);
}

}  // namespace sea::mover
