#include "uring_flusher/prefetch/directory_scanner.h"

#include <filesystem>

#include "support/fd.h"
#include "view/resolve/metadata_cache.h"

namespace sea::mover {
namespace {

using Status = struct stat;

constexpr size_t kBytesPerName = 48;

Kind kind_on_both(const view::Table& table, const Entry& entry) {
  return !entry.state.is_foreign() && view::kind_in_view(table, entry) == entry.on_base ? entry.on_base : Kind::none;
}

// Blocks.
bool read_records(const std::string& path, size_t most_names, std::string& records) {
  const size_t step = std::clamp<size_t>((most_names + 1) * kBytesPerName, 4 << 10, 64 << 10);
  const Fd directory{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
  for (size_t filled = 0; directory && filled / kBytesPerName <= most_names;) {
    records.resize(filled + step);
    const long size = sys::call(SYS_getdents64, directory.get(), &records[filled], step);
    records.resize(filled += std::max(size, 0L));
    if (size <= 0) return size == 0;
  }
  return false;
}

}  // namespace

Task<bool> DirectoryScanner::learn_names(Handle<Entry> directory, size_t most_names) {
  view::Table& table = context_.table;
  const std::optional<Placed> placed = read_entry(table, directory);
  if (!placed || table.read([&] { return kind_on_both(table, placed->entry); }) != Kind::directory) co_return false;
  const view::Listing listing{directory, sys::now(), table.new_serial()};
  // Names that have come since an earlier listing are not worth another.
  if (table.read([&] { return view::directory_of(table, directory.ref).listed_at; }) != 0) co_return true;
  const std::string path = path_of(table, directory);
  std::string records;
  bool is_whole = false;
  co_await context_.loop.call("list", [&] { return is_whole = read_records(path, most_names, records), 0; });
  if (is_whole) view::record_listing(table, listing, records);
  co_return is_whole;
}

std::vector<DirectoryScanner::Name> DirectoryScanner::known_names(Handle<Entry> directory, size_t most_names) {
  view::Table& table = context_.table;
  std::vector<Name> names;
  Transaction tx{table};
  if (!table.alive(directory) || view::directory_of(table, directory.ref).children > most_names) return names;
  view::for_each_child(tx, directory, [&](Ref<Entry> child) {
    const Kind kind = kind_on_both(table, table[child]);
    if (kind != Kind::none) names.push_back({std::string{table[table[child].name]}, table.handle(child), kind});
  });
  return names;
}

Task<std::vector<DirectoryScanner::Name>> DirectoryScanner::list(Handle<Entry> directory, size_t most_names) {
  const bool is_listed = co_await learn_names(directory, most_names);
  std::vector<Name> names;
  if (is_listed) names = known_names(directory, most_names);
  std::sort(names.begin(), names.end(), [](const Name& a, const Name& b) { return a.name < b.name; });
  co_return names;
}

Task<> DirectoryScanner::examine(Handle<Entry> directory) {
  view::Table& table = context_.table;
  const Nanoseconds started = sys::now();
  const bool is_unknown = table.read([&] {
    return !view::is_new_directory(table, table[directory.ref]) &&
           view::directory_of(table, directory.ref).examined_at == 0;
  });
  if (!is_unknown) co_return {};
  const std::string path = path_of(table, directory);
  const auto seen = std::make_unique<view::Examination>();
  const long error = co_await context_.loop.call("examine", [&] {
    if (const int failure = sys::stat(AT_FDCWD, path.c_str(), seen->status)) return failure;
    seen->read_permissions({AT_FDCWD, path.c_str()}, path.c_str());
    return S_ISDIR(seen->status.st_mode) ? 0 : -ENOTDIR;
  });
  view::record_examination(table, directory, *seen, static_cast<int>(error), started);
  co_return {};
}

Task<DirectoryScanner::Name> DirectoryScanner::follow(Handle<Entry> directory, std::string path) {
  view::Table& table = context_.table;
  const view::Settings& settings = table.settings();
  const Nanoseconds started = sys::now();
  path.insert(0, path_of(table, directory) + '/');
  Name found{{}, {}, Kind::directory};
  std::vector<std::pair<std::string, struct stat>> steps;
  co_await context_.loop.call("follow", [&] {
    std::error_code error;
    const std::string real = std::filesystem::canonical(path, error);
    for (size_t base = 0; base < settings.base_count && !error; ++base) {
      std::string at{table[settings.bases[base].path]};
      if (!is_within(real, at)) continue;
      found.entry = settings.bases[base].root;
      std::string_view rest = after(real, at.size());
      for (std::string_view name = take_component(rest); !name.empty(); name = take_component(rest)) {
        if (sys::stat(AT_FDCWD, at.append("/").append(name).c_str(), steps.emplace_back(name, Status{}).second) != 0)
          found.entry = {};
      }
    }
    return 0;
  });
  for (const auto& step : steps) {
    found.entry = found.kind == Kind::directory
                      ? view::record_observation(table, found.entry, step.first, step.second, started)
                      : Handle<Entry>{};
    found.kind = table.read([&] { return kind_on_both(table, table[found.entry.ref]); });
  }
  if (!found.entry) found.kind = Kind::none;
  co_return found;
}

}  // namespace sea::mover
