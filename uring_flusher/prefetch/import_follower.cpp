#include "uring_flusher/prefetch/import_follower.h"

#include "policies/schedule/space_limits.h"
#include "support/files.h"
#include "view/lookup_history.h"

namespace sea::mover {
namespace {

constexpr size_t kLargestPackage = 20'000;
constexpr size_t kModulesEarned = 16;
constexpr std::string_view kPackage = "__init__";

// Python looks for a module's compiled file before it opens the source, and no other reader of sources does.
bool has_missed_compiled(const view::Table& table, std::string_view module) {
  constexpr int kOldest = 6;
  constexpr int kNewest = 24;
  for (int minor = kOldest; minor <= kNewest; ++minor) {
    if (view::may_have_missed(table, std::string{module} + ".cpython-3" + std::to_string(minor) + ".pyc")) return true;
  }
  return false;
}

}  // namespace

std::string_view ImportFollower::module_of_compiled(std::string_view name) {
  return name.ends_with(".pyc") ? name.substr(0, name.find('.')) : "";
}

bool ImportFollower::note_read(const Placed& file) {
  std::string_view module = module_of_compiled(file.name);
  Handle<Entry> directory = file.parent;
  if (!module.empty()) {
    const Placed above = read_entry(context_.table, directory).value_or(Placed{});
    if (above.name != kCompiledDirectory) return false;
    ending_ = file.name.substr(module.size());
    directory = above.parent;
  } else {
    module = std::string_view{file.name}.substr(0, file.name.rfind('.'));
    if (!file.name.ends_with(".py") || !has_missed_compiled(context_.table, module)) return false;
  }
  modules_left_ += kModulesEarned;
  if (directory && !visited_.contains({directory.serial, std::string{module}}))
    context_.loop.spawn(begin_at(directory, std::string{module}));
  return true;
}

Task<const ImportFollower::Names*> ImportFollower::names_in(Handle<Entry> directory) {
  const KeyedSemaphore::Permit pass = co_await listing_.enter(directory.serial);
  if (!listings_.contains(directory.serial)) {
    std::vector<DirectoryScanner::Name> listed = co_await scanner_.list(directory, kLargestPackage);
    Names& names = listings_[directory.serial];
    for (DirectoryScanner::Name& each : listed) names.emplace(std::exchange(each.name, {}), each);
  }
  co_return &listings_[directory.serial];
}

// The first directory upwards that is no package is on the search path.
Task<> ImportFollower::begin_at(Handle<Entry> directory, std::string module) {
  for (Handle<Entry> at = directory; at;) {
    const Names* names = co_await names_in(at);
    if (!names->contains(std::string{kPackage} + ".py")) {
      if (std::ranges::count(roots_, at) == 0) roots_.push_back(at);
      break;
    }
    at = read_entry(context_.table, at).value_or(Placed{}).parent;
  }
  start(directory, module);
  co_return {};
}

void ImportFollower::start(Handle<Entry> directory, const std::string& module) {
  if (modules_left_ == 0 || !visited_.emplace(directory.serial, module).second) return;
  --modules_left_;
  context_.loop.spawn(visit(directory, module));
}

Task<> ImportFollower::fetch(Handle<Entry> entry) {
  const KeyedSemaphore::Permit pass = co_await fetching_.enter();
  const FetchRequest request{entry, FetchRequest::Cause::guess, schedule::kLargestAwaitedFetch};
  co_await fetcher_.fetch(request);
  co_return {};
}

Task<> ImportFollower::fetch_compiled(Handle<Entry> compiled, std::string module) {
  const Names* names = co_await names_in(compiled);
  if (const auto found = names->find(module + ending_); found != names->end()) co_await fetch(found->second.entry);
  co_return {};
}

Task<> ImportFollower::visit(Handle<Entry> directory, std::string module) {
  view::Table& table = context_.table;
  const Names* names = co_await names_in(directory);
  const auto source = names->find(module + ".py");
  if (fetcher_.stopped()) co_return {};
  if (source == names->end()) {
    const auto library = names->lower_bound(module + '.');
    for (auto at = library; at != names->end() && at->first.starts_with(module + '.'); ++at) {
      if (at->first.ends_with(".so"))
        fetcher_.add({at->second.entry, FetchRequest::Cause::guess, schedule::kLargestAwaitedFetch});
    }
    co_return {};
  }
  if (const auto compiled = names->find(kCompiledDirectory); compiled != names->end() && !ending_.empty())
    context_.loop.spawn(fetch_compiled(compiled->second.entry, module));
  // Python asks for the source's status even if it reads only the compiled file, so this copy serves it too.
  const Handle<Entry> entry = source->second.entry;
  co_await fetch(entry);
  const Handle<Local> copy =
      table.read([&] { return table.alive(entry) ? table.handle(table[entry.ref].cache_file) : Handle<Local>{}; });
  const std::optional<Local> local = read_local(table, copy);
  if (!local || local->source.is_filling() || local->charged > schedule::kMediumFetch) co_return {};
  const std::string text = read_file(view::path_in_tier(table, copy, local->tier, Kind::file).c_str()).value_or("");
  for (schedule::PythonImport& import : schedule::imports_in(text))
    context_.loop.spawn(follow(directory, std::move(import)));
  co_return {};
}

Task<Handle<Entry>> ImportFollower::load(Handle<Entry> directory, std::string name) {
  const Names* names = co_await names_in(directory);
  if (const auto found = names->find(name); found != names->end() && found->second.kind == Kind::directory) {
    start(found->second.entry, std::string{kPackage});
    co_return found->second.entry;
  }
  const auto file = names->lower_bound(name + '.');
  if (file != names->end() && file->first.starts_with(name + '.')) start(directory, name);
  co_return Handle<Entry>{};
}

Task<> ImportFollower::follow(Handle<Entry> directory, schedule::PythonImport import) {
  for (size_t up = 1; up < import.dots; ++up)
    directory = read_entry(context_.table, directory).value_or(Placed{}).parent;
  const std::vector<Handle<Entry>> starts = import.dots > 0 ? std::vector(1, directory) : roots_;
  for (Handle<Entry> at : starts) {
    for (size_t part = 0; at && part < import.module.size(); ++part) at = co_await load(at, import.module[part]);
    for (size_t index = 0; at && index < import.names.size(); ++index) co_await load(at, import.names[index]);
  }
  co_return {};
}

}  // namespace sea::mover
