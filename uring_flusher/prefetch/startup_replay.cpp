#include "uring_flusher/prefetch/startup_replay.h"

#include "policies/schedule/space_limits.h"
#include "table/areas.h"
#include "table/changes.h"

namespace sea::mover {

bool StartupReplay::is_software(const std::string& path) const {
  return std::ranges::any_of(trees_, [&](const std::string& tree) { return is_within(path, tree); }) ||
         view::is_code_name(last_component(path));
}

void StartupReplay::note(StartupStep step) {
  if (seen_.size() >= kMostStartupSteps || !seen_.insert(step).second) return;
  if (step.kind == StartupStep::tree) trees_.push_back(step.path);
  noted_.push_back(std::move(step));
}

void StartupReplay::note_read(Handle<Entry> entry) {
  view::Table& table = context_.table;
  if (seen_.size() >= kMostStartupSteps) return;
  for (Handle<Entry> at = entry; (at = read_entry(table, at).value_or(Placed{}).parent);) {
    const bool was_listed = table.read([&] {
      return view::directory_of(table, at.ref).listed_at != 0 ||
             table[table[at.ref].name] == ImportFollower::kCompiledDirectory;
    });
    if (was_listed) note({StartupStep::directory, path_of(table, at)});
  }
  const std::string path = path_of(table, entry);
  note({StartupStep::file, path});
  if (view::is_library_name(last_component(path))) libraries_.emplace(path, entry);
}

Startup StartupReplay::noted() const {
  Startup startup = noted_;
  for (StartupStep& step : startup) {
    const auto library = libraries_.find(step.path);
    const Entry entry =
        library != libraries_.end() ? read_entry(context_.table, library->second).value_or(Placed{}).entry : Entry{};
    step.is_paged_in =
        step.kind == StartupStep::loaded || (!entry.cache_file && entry.version.size > schedule::kMediumFetch);
  }
  return startup;
}

Task<Handle<Entry>> StartupReplay::find_in(Handle<Entry> directory, std::string name) {
  view::Table& table = context_.table;
  const Handle<Entry> known = table.read([&] {
    const Ref<Entry> entry = table.alive(directory) ? view::find(table, directory.ref, name) : Ref<Entry>{};
    return table[entry].on_base != Kind::none && !table[entry].state.is_foreign() ? table.handle(entry)
                                                                                  : Handle<Entry>{};
  });
  if (known || !directory || table.read([&] { return view::directory_of(table, directory.ref).listed_at != 0; }))
    co_return known;
  const std::string path = path_of(table, directory) + '/' + name;
  const Nanoseconds started = sys::now();
  struct stat status {};
  const long found = co_await context_.loop.call("stat", [&] { return sys::stat(AT_FDCWD, path.c_str(), status); });
  co_return found == 0 ? view::record_observation(table, directory, name, status, started) : Handle<Entry>{};
}

// The entry of a directory, which has been listed if the job listed it last time. Null if it is not in the view.
Task<Handle<Entry>> StartupReplay::find(std::string path) {
  view::Table& table = context_.table;
  if (const auto known = directories_.find(path); known != directories_.end()) co_return known->second;
  const auto roots = view::roots_of(table);
  const auto root =
      std::ranges::find_if(roots, [&](const view::Base& each) { return is_within(path, table[each.path]); });
  if (root == roots.end()) co_return Handle<Entry>{};
  Handle<Entry> entry = root->root;
  const bool is_root = path.size() == root->path.size;
  if (!is_root) entry = co_await find(path.substr(0, path.rfind('/')));
  const KeyedSemaphore::Permit pass = co_await finding_.enter(static_cast<uint32_t>(hash_bytes(path, 0)));
  if (directories_.contains(path)) co_return directories_[path];
  if (!is_root) entry = co_await find_in(entry, std::string{last_component(path)});
  if (!table.read([&] { return view::is_live_directory(table, entry); })) entry = {};
  if (entry && to_list_.contains(path)) {
    if (last_component(path) != ImportFollower::kCompiledDirectory) co_await scanner_.examine(entry);
    co_await scanner_.list(entry, kMostStartupSteps);
  }
  co_return directories_[path] = entry;
}

Task<> StartupReplay::replay_file(const StartupStep& step) {
  static constexpr std::array<RuleWord, 2> kFirstPart{0, schedule::kLargestAwaitedFetch >> 10};
  const std::string directory = step.path.substr(0, step.path.rfind('/'));
  const std::string name{last_component(step.path)};
  const Handle<Entry> parent = co_await find(directory);
  const Handle<Entry> entry = co_await find_in(parent, name);
  if (!entry) co_return {};
  // A cache has the whole of a library, and serves it faster than the base could serve a part.
  if (step.kind == StartupStep::loaded || (!step.ranges.empty() && !fetcher_.has_cache())) {
    fetcher_.add(entry, step.ranges.empty() ? std::span<const RuleWord>{kFirstPart} : step.ranges);
    co_return {};
  }
  const std::string module{ImportFollower::module_of_compiled(name)};
  const bool has_source = !module.empty() && last_component(directory) == ImportFollower::kCompiledDirectory;
  Handle<Entry> source;
  if (has_source) {
    const Handle<Entry> package = co_await find(directory.substr(0, directory.rfind('/')));
    imports_.pass_over(package, module);
    source = co_await find_in(package, module + ".py");
  }
  if (source) rechecker_.note_ahead(source);
  rechecker_.note_ahead(entry);
  fetcher_.add({entry, FetchRequest::Cause::guess, schedule::kLargestAwaitedFetch});
  if (source) co_await rechecker_.look_at(source);
  co_return {};
}

Task<> StartupReplay::replay(Startup earlier) {
  for (const StartupStep& step : earlier) {
    if (step.kind == StartupStep::directory) to_list_.insert(step.path);
  }
  std::erase_if(earlier, [](const StartupStep& step) {
    return step.kind != StartupStep::file && step.kind != StartupStep::loaded;
  });
  // The parts of large libraries take longest, and nothing else can be imported meanwhile.
  std::stable_partition(earlier.begin(), earlier.end(), [](const StartupStep& step) { return !step.ranges.empty(); });
  earlier_ = std::move(earlier);
  DirectoryQueue<const StartupStep*> steps;
  for (const StartupStep& step : earlier_)
    steps.add(static_cast<uint32_t>(hash_bytes(std::string_view{step.path}.substr(0, step.path.rfind('/')), 0)), &step);
  auto replay_step = [&](const StartupStep* step) -> Task<> {
    if (!fetcher_.stopped()) co_await replay_file(*step);
    co_return {};
  };
  co_await across_directories(steps, kDepth, replay_step);
  directories_.clear();
  co_return {};
}

}  // namespace sea::mover
