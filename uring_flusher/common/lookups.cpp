#include "uring_flusher/common/lookups.h"

#include "table/areas.h"

namespace sea::mover {

std::optional<Placed> read_entry(view::Table& table, Handle<Entry> entry) {
  return table.read([&]() -> std::optional<Placed> {
    if (!table.alive(entry)) return {};
    const Entry& found = table[entry.ref];
    return Placed{found, table.handle(found.parent), std::string{table[found.name]}};
  });
}

bool has_left(view::Table& table, Handle<Entry> entry, Handle<Entry> directory) {
  return table.read([&] { return table.alive(entry) && table.handle(table[entry.ref].parent) != directory; });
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

bool is_on_base(const view::Table& table, Ref<Local> local) {
  const auto names = names_of(table, local);
  return std::all_of(names.begin(), names.end(), [&](Ref<Entry> name) { return table[name].state.is_flushed(); });
}

Handle<Entry> first_name_of(view::Table& table, Handle<Local> local) {
  return table.read([&] { return table.alive(local) ? table.handle(table[local.ref].first_name) : Handle<Entry>{}; });
}

std::string path_of(view::Table& table, Handle<Local> local) { return path_of(table, first_name_of(table, local)); }

bool is_still_base_file(view::Table& table, Handle<Entry> handle) {
  return table.read([&] {
    const Entry& entry = table[handle.ref];
    return table.alive(handle) && entry.on_base == Kind::file && !entry.local && !entry.state.is_tombstone();
  });
}

bool is_on_slow_base(view::Table& table, Handle<Entry> entry) {
  return table.read(
      [&] { return table.alive(entry) && table.settings().bases[view::base_of(table, entry.ref)].is_slow; });
}

Failure failure_at(view::Table& table, const StepResult& step, Handle<Entry> entry) {
  return step.failed() ? step.at(path_of(table, entry)) : Failure{};
}

void report_lost_writes(const Context& context, Handle<Entry> entry, long result) {
  context.report_lost_files(
      failure_at(context.table, {result, "sync"}, entry).message() +
      ". What the job wrote there in place may be incomplete, so Sea will delete nothing more from the base.");
}

Task<long> last_look(Context& context, At at, struct stat& status) {
  const long found = co_await context.loop.stat(at, status);
  if (found < 0 || !context.has_glusterfs || !S_ISREG(status.st_mode)) co_return found;
  // Its client answers even a forced stat from a cache, which a read renews.
  co_return co_await context.loop.call("stat", [&] {
    const Fd file{sys::open(at.dir, at.path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    if (char first = 0; file) sys::call(SYS_read, file.get(), &first, 1);
    return view::stat_afresh(at, status);
  });
}

std::vector<std::string> base_directories(const view::Table& table) {
  std::vector<std::string> directories;
  for (const view::Base& root : view::roots_of(table)) directories.emplace_back(table[root.path]);
  return directories;
}

}  // namespace sea::mover
