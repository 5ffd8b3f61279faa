#include "uring_flusher/flush/temporaries.h"

#include "support/files.h"
#include "table/temporary_names.h"
#include "uring_flusher/flush/lock_file.h"
#include "view/resolve/metadata_cache.h"

namespace sea::mover {

using view::Temporary;

namespace {

std::string text_of(const view::Table& table, uint32_t serial) {
  return std::string{view::temporary_name(table.settings().run_id, serial).view()};
}

bool is_renamed_by(const view::Table& table, Handle<Entry> target, FunctionRef<bool(const Temporary&)> accepts) {
  for (Ref<Temporary> at = table.state().temporaries; at; at = table[at].next) {
    if (table[at].target == target && accepts(table[at])) return true;
  }
  return false;
}

// It follows no link, and goes no deeper than a staging directory does.
long remove_down_to(At at, int levels) {
  const long unlinked = sys::unlink(at.dir, at.path);
  if (unlinked != -EISDIR) return unlinked;
  const long removed = sys::unlink(at.dir, at.path, AT_REMOVEDIR);
  if ((removed != -ENOTEMPTY && removed != -EEXIST) || levels == 0) return removed;
  const Fd directory{sys::open(at.dir, at.path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
  if (!directory) return directory.get();
  for (const std::string& name : list_directory(directory)) {
    const long result = remove_down_to({directory.get(), name.c_str()}, levels - 1);
    if (result < 0 && result != -ENOENT) return result;
  }
  return sys::unlink(at.dir, at.path, AT_REMOVEDIR);
}

}  // namespace

long remove_temporary(At at) { return remove_down_to(at, 2); }

bool Temporaries::accounts_for(Handle<Entry> handle, const struct stat& found) const {
  const Transaction lock{context_.table};
  const Entry& entry = lock[handle.ref];
  const view::Version version = view::Version::of(found);
  const bool has_grown = version.inode == entry.version.inode && version.size >= entry.version.size;
  const auto is_that_copy = [&](const Temporary& temporary) { return temporary.version.matches(version); };
  return (entry.on_base != Kind::none &&
          (entry.version.matches(version) || (entry.change.is_extending() && has_grown))) ||
         (entry.change.is_creating() && is_empty_file(found)) ||
         (entry.change.is_renaming() && is_renamed_by(context_.table, handle, is_that_copy));
}

Temporaries::Name Temporaries::begin(Handle<Entry> directory) {
  view::Table& table = context_.table;
  Transaction tx{table};
  if (!view::is_live_directory(table, directory)) return {};
  if (!tx.reserve()) return {.table_is_full = true};
  const Handle<Temporary> record = table.handle(view::add_temporary(tx, directory, table.new_serial()));
  in_use_.insert(record.serial);
  return {record, text_of(table, record.serial)};
}

Temporaries::Name Temporaries::begin_lock(Handle<Entry> directory, uint64_t key, const Name& holder) {
  Name lock = begin(directory);
  if (!lock.record) return lock;
  Transaction tx{context_.table};
  tx.edit(lock.record.ref).lock_holder = holder.record.serial;
  tx.edit(lock.record.ref).lock_key = key;
  return lock;
}

Task<long> Temporaries::remove(const Name& name, const OpenDirectory& directory) {
  view::Table& table = context_.table;
  const Temporary record = table.read([&] { return table[name.record.ref]; });
  if (record.lock_holder == 0)
    co_return co_await context_.loop.call("remove", [&] { return remove_temporary(directory.at(name.text)); });
  const std::string holder = text_of(table, record.lock_holder);
  co_return co_await context_.loop.call(
      "unlock", [&] { return release_lock_file(directory.fd->get(), record.lock_key, holder); });
}

void Temporaries::end(Transaction& tx, const Name& name) {
  in_use_.erase(name.record.serial);
  if (!tx.table().alive(name.record)) return;
  const Temporary record = tx[name.record.ref];
  (record.previous ? tx.edit(record.previous).next : tx.edit_state().temporaries) = record.next;
  if (record.next) tx.edit(record.next).previous = record.previous;
  if (tx.table().alive(record.directory) && view::directory_of(tx.table(), record.directory.ref).temporaries > 0) {
    --view::edit_directory(tx, record.directory.ref).temporaries;
    directories_.note_change(tx, record.directory.ref);
  }
  tx.release(name.record.ref);
}

Task<> Temporaries::discard(const Name& name, const OpenDirectory& directory) {
  if (!in_use_.contains(name.record.serial)) co_return {};
  const long result = co_await remove(name, directory);
  in_use_.erase(name.record.serial);
  Transaction tx{context_.table};
  // If it is missing after a rename that seemed to fail, sweep() must find out whether that happened.
  if (result == 0 || (result == -ENOENT && !tx[name.record.ref].target)) end(tx, name);
  co_return {};
}

Task<Failure> Temporaries::sweep_one(Name name) {
  view::Table& table = context_.table;
  const Temporary record = table.read([&] { return table[name.record.ref]; });
  const OpenDirectory directory = co_await directories_.open(record.directory, Directories::Purpose::remove);
  if (directory.error && !directory.is_gone()) co_return directory.error;
  long result = -ENOENT;
  if (directory.fd) result = co_await remove(name, directory);
  if (result < 0 && result != -ENOENT)
    co_return failure_at(table, {result, "remove a temporary file in"}, record.directory);

  NameLock locked = co_await lock_name(context_, record.target);
  const std::optional<Placed> target = read_entry(table, record.target);
  struct stat status {};
  long found = -ENOENT;
  if (target && directory.fd && target->parent == record.directory)
    found = co_await context_.loop.stat(directory.at(target->name), status);
  if (found < 0 && found != -ENOENT) co_return failure_at(table, {found, "stat"}, record.target);
  Transaction tx{table};
  if (table.alive(record.target) && tx[record.target.ref].change.is_renaming() && tx.reserve()) {
    if (found == 0 && record.version.matches(view::Version::of(status))) {
      view::count_link(tx, record.target.ref, true);
      view::record_status(tx, record.target.ref, status);
      tx.edit(record.target.ref).origin.create();
    }
    Entry& entry = tx.edit(record.target.ref);
    // Another copy may be in doubt for the same name.
    if (!is_renamed_by(table, record.target, [&](const Temporary& other) { return other.serial != record.serial; }))
      entry.change.resolve_rename();
    if (!entry.may_be_on_base() && entry.state.is_tombstone()) entry.state.restore();
  }
  locked.release(tx);
  end(tx, name);
  co_return Failure{};
}

Task<> Temporaries::resolve(const Name& name) {
  if (!in_use_.contains(name.record.serial)) co_return {};
  static_cast<void>(co_await sweep_one(name));
  in_use_.erase(name.record.serial);
  co_return {};
}

Task<Failure> Temporaries::sweep() {
  view::Table& table = context_.table;
  std::vector<Name> idle;
  {
    const Transaction lock{table};
    for (Ref<Temporary> at = table.state().temporaries; at; at = table[at].next) {
      if (in_use_.insert(table[at].serial).second) idle.push_back({table.handle(at), text_of(table, table[at].serial)});
    }
  }
  auto sweep_at = [&](size_t index) -> Task<Failure> {
    const Failure error = co_await sweep_one(idle[index]);
    in_use_.erase(idle[index].record.serial);
    co_return error;
  };
  co_return co_await try_in_parallel(idle.size(), context_.shares.depth, sweep_at);
}

}  // namespace sea::mover
