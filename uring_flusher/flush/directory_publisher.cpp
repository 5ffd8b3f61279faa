#include "uring_flusher/flush/directory_publisher.h"

#include <cstdio>

namespace sea::mover {

Task<Failure> DirectoryPublisher::write(Snapshot& snapshot) {
  if (has_failed_) co_return Failure{};
  const bool is_wanted = co_await take_(snapshot);
  const std::optional<Placed> placed =
      is_wanted && snapshot.targets.size() == 1 ? read_entry(context_.table, snapshot.targets[0].entry) : std::nullopt;
  // The job can give a name to a second file after the first has been written under it.
  if (placed && placed->parent == directory_ && !placed->entry.may_be_on_base() &&
      std::ranges::count(members_, placed->name, &Member::name) == 0) {
    members_.push_back({&snapshot, placed->name});
    const size_t index = members_.size() - 1;
    const StepResult step =
        co_await writer_.write(snapshot, directory_, {made_.fd.get(), placed->name.c_str()}, snapshot.on_base);
    if (step.failed()) members_[index].snapshot = nullptr;
    has_failed_ |= step.failed() && step.reason != Reason::superseded;
  }
  snapshot.source = Fd{};
  co_return Failure{};
}

// Whether it is still a new directory in the same place, with the same metadata, and nobody else is known to have made
// it.
bool DirectoryPublisher::is_unchanged() {
  const view::Table& table = context_.table;
  return context_.table.read([&] {
    const Entry& entry = table[directory_.ref];
    return table.alive(directory_) && view::is_new_directory(table, entry) && !entry.may_be_on_base() &&
           entry.parent == parent_.ref && table[entry.local].content.changes() == changes_;
  });
}

// False if the job has changed the file since it was written, or is changing it now.
bool DirectoryPublisher::lock(Member& member) {
  view::Table& table = context_.table;
  if (member.snapshot == nullptr) return false;
  Snapshot::Target& target = member.snapshot->targets[0];
  member.locked = try_lock_name(table, target.entry);
  const bool is_current = member.locked && table.read([&] {
    const Entry& entry = table[target.entry.ref];
    return entry.parent == directory_.ref && entry.local == member.snapshot->handle.ref && !entry.may_be_on_base() &&
           table[entry.name] == member.name && member.snapshot->is_current(table);
  });
  if (is_current) target.temporary = temporaries_.begin(directory_);
  return static_cast<bool>(target.temporary.record);
}

// A rename would replace an empty directory, in which another node may be about to work. Few network file systems take
// the flag that forbids it.
Task<long> DirectoryPublisher::rename_unless_taken(const std::string& name) {
  const At from = above_.at(temporary_.text);
  const At to = above_.at(name);
  const bool is_slow = is_on_slow_base(context_.table, directory_);
  const auto rename = [&]() -> long {
    const long renamed = is_slow ? -EINVAL : sys::rename(from.dir, from.path, to.dir, to.path, RENAME_NOREPLACE);
    if (renamed != -EINVAL && renamed != -ENOSYS) return renamed;
    struct stat status {};
    view::stat_afresh({to.dir, ""}, status);  // or an NFS client would trust the names that it knows
    const int found = view::stat_afresh(to, status);
    return found == 0         ? -EEXIST
           : found != -ENOENT ? found
                              : sys::call(SYS_renameat, from.dir, from.path, to.dir, to.path);
  };
  co_return co_await context_.loop.call("rename a directory", [&] {
    const long renamed = rename();
    // A request that is sent twice can find its own work in the way.
    struct stat status {};
    is_taken_ = (renamed == -EEXIST || renamed == -ENOTEMPTY || renamed == -ENOTDIR) &&
                view::stat_afresh(to, status) == 0 && status.st_ino != made_.status.st_ino;
    return renamed;
  });
}

// Another node has made the name, so nothing of ours is there.
void DirectoryPublisher::withdraw(Transaction& tx) {
  for (const Member& member : members_) {
    const Snapshot::Target& target = member.snapshot->targets[0];
    if (tx.table().alive(target.entry)) tx.edit(target.entry.ref).change.settle();
    temporaries_.end(tx, target.temporary);
    tx.commit();
  }
  if (tx.table().alive(directory_)) tx.edit(directory_.ref).change.settle();
}

// One rename gives many files their names, so each is put in doubt as for a rename of its own.
Task<bool> DirectoryPublisher::rename_into_place() {
  view::Table& table = context_.table;
  NameLock locked = co_await lock_name(context_, directory_);
  const std::optional<Placed> placed = read_entry(table, directory_);
  if (!placed || !is_unchanged()) co_return false;
  for (Member& member : members_) {
    if (!lock(member)) member.snapshot = nullptr, member.locked = {};
  }
  for (const Member& member : members_) {
    long removed = 0;
    if (member.snapshot == nullptr) removed = co_await context_.loop.unlink({made_.fd.get(), member.name.c_str()});
    if (removed < 0) co_return false;
  }
  std::erase_if(members_, [](const Member& member) { return member.snapshot == nullptr; });
  {
    Transaction tx{table};
    const auto is_current = [&](const Member& member) { return member.snapshot->is_current(table); };
    if (!table.alive(directory_) || !std::ranges::all_of(members_, is_current)) co_return false;
    tx.edit(directory_.ref).change.begin_create();
    for (const Member& member : members_) {
      member.snapshot->begin_rename(tx, member.snapshot->targets[0]);
      tx.commit();
    }
  }
  const long renamed = co_await rename_unless_taken(placed->name);
  Transaction tx{table};
  if (table.alive(parent_)) directories_.note_change(tx, parent_.ref);
  if (is_taken_) withdraw(tx);
  if (renamed < 0 || !directories_.record_made(tx, directory_, made_)) co_return false;
  temporaries_.end(tx, temporary_);
  for (Member& member : members_) {
    tx.commit();
    if (!tx.reserve()) co_return false;
    const Snapshot::Target& target = member.snapshot->targets[0];
    member.locked.release(tx);
    if (table.alive(target.entry)) member.snapshot->record_name(tx, target);
    temporaries_.end(tx, target.temporary);
    member.snapshot->sent = true;
  }
  locked.release(tx);
  co_return true;
}

Task<> DirectoryPublisher::publish(std::vector<Snapshot>& files) {
  view::Table& table = context_.table;
  bool is_published = false;
  {
    const KeyedSemaphore::Permit pass = co_await directories_.keep_from_making(directory_);
    co_await context_.loop.sleep(0);  // as any directory does, so that they are made in the order of their turns
    const std::optional<Placed> placed = read_entry(table, directory_);
    if (!placed) co_return {};
    parent_ = placed->parent;
    changes_ = table.read([&] { return table[placed->entry.local].content.changes(); });
    if (!is_unchanged()) co_return {};
    above_ = co_await directories_.open(parent_, Directories::Purpose::add);
    if (above_.fd) temporary_ = temporaries_.begin(parent_);
    if (!temporary_.record) co_return {};
    const StepResult step = co_await directories_.make_at(directory_, *placed, above_.at(temporary_.text), made_);
    has_failed_ = step.failed();
    auto write_at = [&](size_t index) { return write(files[index]); };
    static_cast<void>(co_await try_in_parallel(files.size(), kWidth, write_at));
    if (!has_failed_) is_published = co_await rename_into_place();
    members_.clear();
    made_.fd = Fd{};
  }
  if (is_published) co_return {};
  co_await temporaries_.discard(temporary_, above_);
  for (const Snapshot& file : files) {
    if (!file.targets.empty()) co_await temporaries_.resolve(file.targets[0].temporary);
  }
  co_return {};
}

}  // namespace sea::mover
