#include "uring_flusher/flush/temporaries.h"

#include "view/resolve/metadata_cache.h"

namespace sea::mover {

using view::Temporary;

namespace {

std::string text_of(const view::Table& table, uint32_t serial) {
  return std::string{view::temporary_name(table.settings().run_id, serial).view()};
}

}  // namespace

Temporaries::Name Temporaries::begin(Handle<Entry> directory) {
  view::Table& table = context_.table;
  Transaction tx{table};
  if (!view::is_live_directory(table, directory)) return {};
  if (!tx.reserve()) return {.table_is_full = true};
  const Ref<Temporary> ref = tx.allocate<Temporary>();
  Temporary& record = tx.edit(ref);
  record.serial = table.new_serial();
  record.directory = directory;
  record.next = std::exchange(tx.edit_state().temporaries, ref);
  if (record.next) tx.edit(record.next).previous = ref;
  ++view::edit_directory(tx, directory.ref).temporaries;
  in_use_.insert(record.serial);
  return {table.handle(ref), text_of(table, record.serial)};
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
  const long result = co_await context_.loop.unlink(directory.at(name.text));
  in_use_.erase(name.record.serial);
  Transaction tx{context_.table};
  // If it is missing after a rename that seemed to fail, sweep() must find out whether that happened.
  if (result == 0 || (result == -ENOENT && !tx[name.record.ref].target)) end(tx, name);
  co_return {};
}

Task<IoError> Temporaries::sweep_one(Name name) {
  view::Table& table = context_.table;
  const Temporary record = table.read([&] { return table[name.record.ref]; });
  const OpenDirectory directory = co_await directories_.open(record.directory, Directories::Purpose::remove);
  if (directory.error && !directory.is_gone()) co_return directory.error;
  long result = -ENOENT;
  if (directory.fd) result = co_await context_.loop.unlink(directory.at(name.text));
  if (result < 0 && result != -ENOENT)
    co_return error_at(table, result, "remove a temporary file in", record.directory);

  NameLock locked = co_await lock_name(context_, record.target);
  const std::optional<Placed> target = read_entry(table, record.target);
  struct stat status {};
  long found = -ENOENT;
  if (target && directory.fd && target->parent == record.directory)
    found = co_await context_.loop.stat(directory.at(target->name), status);
  if (found < 0 && found != -ENOENT) co_return error_at(table, found, "stat", record.target);
  Transaction tx{table};
  if (table.alive(record.target) && tx[record.target.ref].in_doubt && tx.reserve()) {
    if (found == 0 && record.version.matches(view::Version::of(status))) {
      view::record_status(tx, record.target.ref, status);
      tx.edit(record.target.ref).ours = true;
    }
    Entry& entry = tx.edit(record.target.ref);
    entry.in_doubt = false;
    if (entry.on_base == Kind::none) entry.removed = false;
  }
  locked.release(tx);
  end(tx, name);
  co_return IoError{};
}

Task<IoError> Temporaries::sweep() {
  view::Table& table = context_.table;
  std::vector<Name> idle;
  {
    const Transaction lock{table};
    for (Ref<Temporary> at = table.state().temporaries; at; at = table[at].next) {
      if (in_use_.insert(table[at].serial).second) idle.push_back({table.handle(at), text_of(table, table[at].serial)});
    }
  }
  IoError first_error;
  auto sweep_at = [&](size_t index) -> Task<> {
    const IoError error = co_await sweep_one(idle[index]);
    in_use_.erase(idle[index].record.serial);
    if (error && !first_error) first_error = error;
    co_return {};
  };
  co_await in_parallel(idle.size(), kDepth, sweep_at);
  co_return first_error;
}

}  // namespace sea::mover
