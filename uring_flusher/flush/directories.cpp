#include "uring_flusher/flush/directories.h"

#include <unistd.h>

#include "support/log.h"
#include "table/inode_map.h"
#include "uring_flusher/flush/creation.h"
#include "view/resolve/metadata_cache.h"

namespace sea::mover {
namespace {

using Purpose = Directories::Purpose;

constexpr int kReach = O_PATH | O_DIRECTORY;
constexpr uint32_t kSyncKey = 0;  // no entry has this serial

mode_t permissions_for(Purpose purpose) {
  return purpose == Purpose::itself ? 0 : purpose == Purpose::search ? S_IXUSR : S_IWUSR | S_IXUSR;
}

// Whether the job has taken from a directory of its own a permission that the mover needs.
bool needs_widening(const view::Table& table, Ref<Entry> entry, Purpose purpose) {
  const view::Directory& directory = view::directory_of(table, entry);
  const mode_t needed = permissions_for(purpose);
  const uid_t user = table.settings().user;
  return user != 0 && directory.mode != 0 && directory.owner == user && !directory.base_mode.is_widened() &&
         (directory.mode & needed) != needed;
}

// An entry outlives its directory if the job gives the name to a file.
bool stands_for_directory(const view::Table& table, const Entry& entry) {
  if (entry.local) return table[entry.local].kind == Kind::directory;
  return entry.on_base == Kind::directory || (entry.change.in_doubt() && entry.directory);
}

// What a new directory should be like. The caller has its name locked, so the job is not changing its placeholder.
Metadata wanted_for(view::Table& table, Handle<Entry> entry) {
  const auto [placeholder, directory] = table.read([&] {
    return std::pair{table.handle(table[entry.ref].local), view::directory_of(table, entry.ref)};
  });
  const bool is_new = table.read([&] { return view::is_new_directory(table, table[entry.ref]); });
  Metadata wanted;
  if (placeholder) wanted = Metadata::read(view::path_in_tier(table, placeholder, 0, Kind::directory).c_str());
  // The record lags behind the placeholder if a process died in the middle of a chmod.
  if (!is_new || !S_ISDIR(wanted.status.st_mode))
    wanted.status.st_mode = directory.mode != 0 ? directory.mode : S_IFDIR | S_IRWXU;
  wanted.status.st_uid = directory.mode != 0 && geteuid() == 0 ? directory.owner : geteuid();
  wanted.status.st_gid = directory.mode != 0 ? directory.group : getegid();
  return wanted;
}

}  // namespace

std::shared_ptr<Fd> Directories::usable(Handle<Entry> directory, Purpose purpose) {
  view::Table& table = context_.table;
  const auto cached = open_.find(directory.serial);
  if (cached == open_.end()) return nullptr;
  const bool ready = table.read([&] {
    return table.alive(directory) && table[directory.ref].on_base == Kind::directory &&
           !view::is_new_directory(table, table[directory.ref]) && !needs_widening(table, directory.ref, purpose) &&
           cached->second.opened_at > std::max(sys::now() - view::kTrustFor, table.state().distrust_before) &&
           (table.settings().company != view::Company::peers ||
            cached->second.opened_at > view::directory_of(table, directory.ref).moved_at);
  });
  return ready ? cached->second.fd : nullptr;
}

Task<OpenDirectory> Directories::open(Handle<Entry> directory, Purpose purpose) {
  OpenDirectory opened{usable(directory, purpose)};
  if (opened.fd) co_return opened;
  const KeyedSemaphore::Permit pass = co_await semaphore_.enter(directory.serial);
  while (!(opened.fd = usable(directory, purpose))) {
    const std::optional<OpenDirectory> attempt = co_await open_once(directory, purpose);
    if (attempt) co_return *attempt;
  }
  co_return opened;
}

Task<std::optional<OpenDirectory>> Directories::open_once(Handle<Entry> directory, Purpose purpose) {
  view::Table& table = context_.table;
  const std::optional<Placed> before = read_entry(table, directory);
  if (!before) co_return OpenDirectory{};
  const bool may_make = purpose != Purpose::remove && !before->entry.state.is_tombstone();
  const bool is_new = table.read([&] { return view::is_new_directory(table, table[directory.ref]); });
  OpenDirectory parent;
  if (before->parent) {
    co_await context_.loop.sleep(0);  // a new turn for each level keeps a deep tree off the stack
    const Purpose above = is_new ? Purpose::add : Purpose::search;
    parent = co_await open(before->parent, above);
    co_await context_.loop.sleep(0);
    if (!parent.fd && parent.error.code == ENOENT && purpose == Purpose::add)
      parent = co_await open(before->parent, Purpose::add);
    // The job may have moved it out of a parent that has gone since.
    if (!parent.fd && has_left(table, directory, before->parent)) co_return std::nullopt;
    if (!parent.fd) co_return parent;
  }

  NameLock locked = co_await lock_name(context_, directory);
  const std::optional<Placed> placed = read_entry(table, directory);
  if (!locked || !placed || !table.read([&] { return stands_for_directory(table, placed->entry); }))
    co_return OpenDirectory{};
  if (placed->parent != before->parent) co_return std::nullopt;
  const At at = parent.fd ? parent.at(placed->name) : At{AT_FDCWD, placed->name.c_str()};
  const Nanoseconds started = sys::now();
  Fd fd;
  StepResult step{-ENOENT, "open"};
  // A new directory that was being published whole may be there, with files in it.
  if (!is_new || (purpose == Purpose::remove && placed->entry.change.in_doubt())) {
    step.result = co_await context_.loop.open(at, kReach);
    fd = Fd{static_cast<int>(step.result)};
  }
  // A base's root that is missing is more likely unmounted than removed.
  if (step.result == -ENOENT && placed->parent && may_make && !placed->entry.state.is_tombstone() &&
      (is_new || purpose == Purpose::add)) {
    if (!is_new && table.settings().spans_nodes && !context_.integrity().is_suspect()) {
      context_.report_wrong_result(
          "a task on another node moved or removed " + printable(path_of(table, directory)) +
          " before this node's files had reached it. They are saved under that old name. Run again with a "
          "`direct` rule for its files, or have each task call `sea flush` first.");
    }
    step = co_await make(directory, *placed, at, fd);
  }
  if (step.result == -ENOTDIR && is_new && context_.recovering && set_aside(context_, directory))
    co_return std::nullopt;
  if (!step.failed() && !is_new) step = co_await learn_mode(directory, fd.get());
  if (!step.failed()) step = co_await widen_mode(directory, fd.get(), purpose);
  if (step.failed()) co_return OpenDirectory{nullptr, failure_at(table, step, directory)};

  if (open_.size() >= context_.shares.directories) open_.clear();
  Cached& cached = open_[directory.serial];
  cached = {std::make_shared<Fd>(std::move(fd)), started};
  co_return OpenDirectory{cached.fd};
}

Task<StepResult> Directories::make_at(Handle<Entry> directory, const Placed& placed, At at, Made& made) {
  view::Table& table = context_.table;
  Loop& loop = context_.loop;
  Metadata wanted = wanted_for(table, directory);
  made.true_mode = wanted.status.st_mode;
  wanted.status.st_mode |= S_IRWXU;
  Local placeholder = table.read([&] { return table[placed.entry.local]; });
  placeholder.kind = Kind::directory;  // it has none if the base has lost it
  const bool altered = placeholder.content.changes() > 1;
  Creation creation{context_, placeholder, wanted, placed.parent};
  const Nanoseconds started = sys::now();
  long result = 0;
  {
    const KeyedSemaphore::Permit pass = co_await creations_.enter(placed.parent.serial);
    result = co_await creation.make_directory(at);
  }
  if (Transaction tx{table}; table.alive(placed.parent)) note_change(tx, placed.parent.ref);  // whatever fails below
  if (result < 0 && result != -EEXIST) co_return StepResult{result, "mkdir"};
  made.empty_at = result == 0 ? started : 0;
  // Where another node made it first the two merge, and it keeps its metadata unless this job set some.
  made.is_ours = result == 0 || placed.entry.change.in_doubt();
  StepResult step{0, "open"};
  step.result = co_await loop.call("set up a directory", [&]() -> long {
    made.fd = Fd{sys::open(at.dir, at.path, kReach | O_CLOEXEC)};
    if (!made.fd) return made.fd.get();
    step = {made.is_ours ? 0 : sys::fstat(made.fd.get(), made.status), "stat"};
    made.has_metadata = made.is_ours || (altered && !step.failed() && made.status.st_uid == geteuid());
    if (made.has_metadata) step = apply_metadata(wanted, made.fd.get(), creation.options(), made.status);
    return step.result;
  });
  co_return step;
}

bool Directories::record_made(Transaction& tx, Handle<Entry> directory, const Made& made) {
  if (!context_.table.alive(directory) || !tx.reserve()) return false;
  outdate(directory);
  view::Directory& record = view::edit_directory(tx, directory.ref);
  const bool is_widened = made.has_metadata && (made.true_mode & S_IRWXU) != S_IRWXU;
  if (is_widened != record.base_mode.is_widened()) is_widened ? record.base_mode.widen() : record.base_mode.restore();
  if (is_widened) record.mode = made.true_mode;
  view::record_status(tx, directory.ref, made.status);
  record.examined_at = made.has_metadata ? tx.now() : 1;
  record.examined_ctime = made.has_metadata ? to_nanoseconds(made.status.st_ctim) : -1;
  record.listed_at = made.empty_at;
  if (record.times.are_own()) record.times.change();
  Entry& entry = tx.edit(directory.ref);
  entry.change.settle();
  made.is_ours ? entry.origin.create() : entry.origin.disown();
  if (entry.local) tx.edit(entry.local).content.become_clean(tx[entry.local].content);
  return true;
}

Task<StepResult> Directories::make(Handle<Entry> directory, const Placed& placed, At at, Fd& fd) {
  view::Table& table = context_.table;
  {
    Transaction tx{table};
    if (!table.alive(directory)) co_return StepResult{-ENOENT, "mkdir"};
    tx.edit(directory.ref).change.begin_create();
  }
  Made made;
  const StepResult step = co_await make_at(directory, placed, at, made);
  fd = std::move(made.fd);
  if (step.failed()) co_return step;
  Transaction tx{table};
  co_return record_made(tx, directory, made) ? StepResult{} : StepResult{-ENOSPC, "record"};
}

// The job may have died between changing a directory's mode and recording that.
Task<StepResult> Directories::learn_mode(Handle<Entry> directory, int fd) {
  view::Table& table = context_.table;
  const auto is_in_doubt = [&] {
    const view::Directory& record = view::directory_of(table, directory.ref);
    return table.alive(directory) && record.mode != 0 && record.examined_at <= 1 && !record.base_mode.is_widened();
  };
  if (!table.read(is_in_doubt)) co_return StepResult{};
  struct stat status {};
  const long found = co_await context_.loop.stat({fd, ""}, status);
  if (Transaction tx{table}; found == 0 && is_in_doubt()) view::edit_directory(tx, directory.ref).mode = status.st_mode;
  co_return StepResult{found, "stat"};
}

Task<StepResult> Directories::widen_mode(Handle<Entry> directory, int fd, Purpose purpose) {
  view::Table& table = context_.table;
  mode_t true_mode = 0;
  {
    // Recorded first, so that recovery puts the mode back.
    Transaction tx{table};
    if (!table.alive(directory)) co_return StepResult{};
    const bool is_in_doubt = widened_earlier_.erase(directory.serial) != 0 &&
                             view::directory_of(table, directory.ref).base_mode.is_widened();
    if (!is_in_doubt && !needs_widening(table, directory.ref, purpose)) co_return StepResult{};
    view::Directory& record = view::edit_directory(tx, directory.ref);
    if (!is_in_doubt) record.base_mode.widen();
    true_mode = record.mode & 07777;
    ++tx.edit_state().local_changes;
  }
  const long result = co_await context_.loop.call("chmod", [&] {
    const int error = sys::chmod(AT_FDCWD, descriptor_path(fd).c_str(), true_mode | S_IRWXU);
    struct stat status {};
    if (error == 0) return 0;
    // It may have happened all the same.
    if (sys::fstat(fd, status) == 0) return (status.st_mode & S_IRWXU) == S_IRWXU ? 0 : error;
    sys::chmod(AT_FDCWD, descriptor_path(fd).c_str(), true_mode);
    return error;
  });
  Transaction tx{table};
  if (result < 0 && table.alive(directory) && view::directory_of(table, directory.ref).base_mode.is_widened())
    view::edit_directory(tx, directory.ref).base_mode.restore();
  co_return StepResult{result, "chmod"};
}

void Directories::note_change(Transaction& tx, Ref<Entry> directory) {
  if (view::directory_of(tx.table(), directory).times.are_own()) view::freeze_times(tx, directory);
  unsynced_.emplace(tx[directory].serial, tx.table().handle(directory));
}

void Directories::note_earlier_changes() {
  Transaction tx{context_.table};
  view::walk(tx, {}, [&](Ref<Entry> entry) {
    if (tx[entry].on_base != Kind::directory) return;
    const view::Directory& directory = tx[tx[entry].directory];
    if (directory.has_movers_changes) unsynced_.emplace(tx[entry].serial, tx.table().handle(entry));
    if (directory.base_mode.is_widened()) widened_earlier_.insert(tx[entry].serial);
  });
}

Task<Failure> Directories::sync_one(Handle<Entry> directory) {
  const OpenDirectory opened = co_await open(directory, Purpose::search);
  Failure error = opened.error;
  if (opened.fd) {
    const long result = co_await context_.loop.call("sync a directory", [&]() -> long {
      const Fd readable{sys::open(opened.fd->get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
      return readable ? sys::call(SYS_fsync, readable.get()) : readable.get();
    });
    error = failure_at(context_.table, {result, "sync"}, directory);
  }
  if (!error || opened.is_gone() || cannot_sync_directory(error.code)) co_return Failure{};
  unsynced_.emplace(directory.serial, directory);
  co_return error;
}

Task<Failure> Directories::sync() {
  const KeyedSemaphore::Permit pass =
      co_await semaphore_.enter(kSyncKey);  // so that a caller also waits for syncs under way
  std::vector<Handle<Entry>> directories;
  for (const auto& entry : std::exchange(unsynced_, {})) directories.push_back(entry.second);
  auto sync_at = [&](size_t index) { return sync_one(directories[index]); };
  co_return co_await try_in_parallel(directories.size(), context_.shares.depth, sync_at);
}

Task<Failure> Directories::finish(Handle<Entry> directory, bool let_go) {
  view::Table& table = context_.table;
  const OpenDirectory opened = co_await open(directory, Purpose::itself);
  if (opened.error && !opened.is_gone()) co_return opened.error;
  NameLock locked = co_await lock_name(context_, directory);
  if (!locked) co_return Failure{};
  const view::Directory wanted = table.read([&] { return view::directory_of(table, directory.ref); });
  long result = 0;
  struct stat left {};
  if (opened.fd && (wanted.times.are_dirty() || wanted.base_mode.is_widened() || let_go)) {
    result = co_await context_.loop.call("finish a directory", [&]() -> long {
      const auto path = descriptor_path(opened.fd->get());
      const std::array<timespec, 2> times{to_timespec(wanted.atime), to_timespec(wanted.mtime)};
      // Anyone who may write in a directory may say that it has changed, but only its owner may say when.
      if (wanted.times.are_dirty() && sys::call(SYS_utimensat, AT_FDCWD, path.c_str(), times.data(), 0) == -EPERM) {
        sys::call(SYS_utimensat, AT_FDCWD, path.c_str(), nullptr, 0);
      }
      const int error = wanted.base_mode.is_widened() ? sys::chmod(AT_FDCWD, path.c_str(), wanted.mode & 07777) : 0;
      if (let_go) sys::fstat(opened.fd->get(), left);
      return error;
    });
  }
  if (result < 0) co_return failure_at(table, {result, "set the mode of"}, directory);

  Transaction tx{table};
  locked.release(tx);
  if (!table.alive(directory) || !tx[directory.ref].directory) co_return Failure{};
  view::Directory& record = view::edit_directory(tx, directory.ref);
  if (record.base_mode.is_widened()) record.base_mode.restore();
  if (wanted.base_mode.is_widened()) record.examined_at = tx.now();  // voids a look at the base that is under way
  if (record.ctime != wanted.ctime || !record.times.are_own()) co_return Failure{};
  record.times.flush();
  if (let_go) record.times.give_up();
  if (left.st_nlink != 0 && tx.reserve()) {
    view::show_times(
        tx, view::Identity::of(left),
        {to_nanoseconds(left.st_mtim), wanted.mtime, to_nanoseconds(left.st_ctim), wanted.ctime, wanted.atime});
  }
  co_return Failure{};
}

bool set_aside(Context& context, Handle<Entry> handle, bool has_changed) {
  constexpr size_t kLongestStem = 200;
  view::Table& table = context.table;
  std::string from;
  std::string to;
  {
    Transaction tx{table};
    if (!table.alive(handle) || !tx.reserve()) return false;
    from = absolute_path(table, handle.ref);
    NameText name{table[tx[handle.ref].name].substr(0, kLongestStem)};
    name << ".sea-recovered-";
    name.number((table.settings().run_id + table.new_serial()) & 0xffffffff, 16, 8);
    const Ref<Entry> vacated = view::find_or_add(tx, tx[handle.ref].parent, name.view());
    view::swap_places(tx, handle.ref, vacated);
    view::free_entry(tx, vacated);
    view::edit_directory(tx, tx[handle.ref].parent).listed_at = 0;
    Entry& entry = tx.edit(handle.ref);
    entry.on_base = Kind::none;
    entry.state.lose_base();
    entry.change.settle();
    entry.origin.disown();
    entry.origin.persist();
    to = absolute_path(table, handle.ref);
  }
  log::warn(printable(from) +
            (has_changed ? " changed on the base while this run had its own version"
                         : " is not replaced, since files that the job made of it may be lost") +
            ". Both are kept: this run's is " + printable(to));
  return true;
}

}  // namespace sea::mover
