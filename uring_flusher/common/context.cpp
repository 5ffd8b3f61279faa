#include "uring_flusher/common/context.h"

#include "support/log.h"
#include "view/clients.h"

namespace sea::mover {

NameLock& NameLock::operator=(NameLock&& other) noexcept {
  std::swap(table_, other.table_);
  std::swap(entry_, other.entry_);
  return *this;
}

NameLock::~NameLock() {
  if (table_ == nullptr) return;
  Transaction tx{*table_};
  release(tx);
}

void NameLock::release(Transaction& tx) {
  if (std::exchange(table_, nullptr) != nullptr && tx.table().alive(entry_)) tx.edit(entry_.ref).lock_name = 0;
}

Task<NameLock> lock_name(Context& context, Handle<Entry> entry) {
  view::Table& table = context.table;
  for (;;) {
    bool job_has_it = false;
    {
      Transaction tx{table};
      if (!table.alive(entry)) co_return NameLock{};
      if (tx[entry.ref].lock_name == 0) {
        tx.edit(entry.ref).lock_name = view::kMoverLock;
        break;
      }
      job_has_it = view::locked_by_job(tx[entry.ref]);
    }
    co_await context.loop.sleep(kMillisecond);
    if (job_has_it) view::release_if_abandoned(table, entry);
  }
  co_return NameLock{table, entry};
}

std::optional<Placed> read_entry(view::Table& table, Handle<Entry> entry) {
  return table.read([&]() -> std::optional<Placed> {
    if (!table.alive(entry)) return {};
    const Entry& found = table[entry.ref];
    return Placed{found, table.handle(found.parent), std::string{table[found.name]}};
  });
}

std::optional<Local> read_local(view::Table& table, Handle<Local> local) {
  return table.read([&] { return table.alive(local) ? std::optional{table[local.ref]} : std::nullopt; });
}

std::vector<Ref<Entry>> names_of(const view::Table& table, Ref<Local> local) {
  std::vector<Ref<Entry>> names;
  for (Ref<Entry> name = table[local].first_name; name; name = table[name].next_name) names.push_back(name);
  return names;
}

std::string absolute_path(const view::Table& table, Ref<Entry> entry) {
  std::string path{table[table[entry].name]};
  while ((entry = table[entry].parent)) path.insert(0, std::string{table[table[entry].name]} + '/');
  return path;
}

std::string relative_path(const view::Table& table, Ref<Entry> entry) {
  PathText path;
  view::path_of(table, entry, {}, view::From::base, path);
  return std::string{path.view()};
}

std::string path_of(view::Table& table, Handle<Entry> entry) {
  const Transaction lock{table};
  return table.alive(entry) ? absolute_path(table, entry.ref) : "(a deleted file)";
}

std::string path_of(view::Table& table, Handle<Local> local) {
  return path_of(table, table.read([&] {
    return table.alive(local) ? table.handle(table[local.ref].first_name) : Handle<Entry>{};
  }));
}

IoError error_at(view::Table& table, long result, const char* operation, Handle<Entry> entry) {
  if (result >= 0) return {};
  return {static_cast<int>(-result), operation, path_of(table, entry)};
}

bool check_for_wipe(Context& context) {
  const std::string path = std::string{context.table.directory()}.append(view::kTableName);
  struct stat status {};
  if (sys::stat(AT_FDCWD, path.c_str(), status) == -ENOENT) report_wipe(context);
  return context.files_lost;
}

void report_wipe(Context& context) {
  if (std::exchange(context.files_lost, true)) return;
  context.compromised = true;
  log::error("something removed this run's files from its tier (" + printable(context.table.directory()) +
             "). The tier was wiped: unflushed files are lost, and Sea will delete nothing from the base. Run the job "
             "again, with a "
             "--tier that nothing cleans: systemd's RemoveIPC empties /dev/shm when you log out.");
}

}  // namespace sea::mover
