#include "cli/run_places.h"

#include <unistd.h>

#include <filesystem>

#include "support/error.h"
#include "support/log.h"

namespace sea::cli {
namespace {

Words usable(const char* name, FunctionRef<void(const std::string&)> choose) {
  Setting given = setting(name);
  if (given.source == Setting::file)
    std::erase_if(given.values,
                  [&](const std::string& value) { return !is_accepted([&] { choose(value); }, log::warn); });
  return given.values;
}

}  // namespace

bool is_accepted(FunctionRef<void()> choose, void (*tell)(const std::string&)) {
  try {
    choose();
    return true;
  } catch (const Refusal& refusal) {
    tell(std::string{refusal.what()} + ". Sea goes on without it");
    return false;
  }
}

Words directories_of_settings() {
  return usable("dir", [](const std::string& named) { run::choose_bases({named}); });
}

std::string RunPlaces::writable_stats_path() const {
  if (stats.empty()) return {};
  const std::filesystem::path path = std::filesystem::absolute(stats);
  std::error_code ignored;
  int error = access(path.c_str(), W_OK) == 0 ? 0 : errno;
  if (error == ENOENT) error = access(path.parent_path().c_str(), W_OK | X_OK) == 0 ? 0 : errno;
  if (std::filesystem::is_directory(path, ignored)) error = EISDIR;
  if (error != 0)
    throw Refusal{IoError{error, setting("stats").origin.c_str(), stats}.message() +
                  "; name a file in a directory that exists and that you may write in"};
  if (stats == "/dev/stdout" || stats.starts_with("/dev/fd/"))
    throw Refusal{setting("stats").origin + " " + stats + ": that stream is the job's; name a file, or /dev/stderr"};
  return path;
}

run::CacheChoice RunPlaces::choose_cache() const {
  run::CacheChoice chosen;
  const auto choose = [&] { chosen = run::choose_cache(cache); };
  setting("cache").source == Setting::file ? static_cast<void>(is_accepted(choose, log::warn)) : choose();
  return chosen;
}

RunPlaces RunPlaces::of_settings() {
  return {.directories = directories_of_settings(),
          .tiers = usable("tier", [](const std::string& named) { run::choose_tiers({named}, {}); }),
          .mount = setting("mount").text(),
          .stats = setting("stats").text(),
          .no_history = !is_on("history"),
          .time_limit = setting("time-limit").text(),
          .stable = usable("stable",
                           [](const std::string& named) { run::canonical_directory(named, setting("stable").origin); }),
          .cache = setting("cache").text(),
          .trace = setting("trace").text(),
          .trace_backend = setting("trace-backend").text(),
          .are_tier_sizes_shared = setting("tier").source == Setting::file};
}

std::vector<run::TierChoice> RunPlaces::choose_tiers(const Words& bases, Words& passed_over) const {
  std::vector<run::TierChoice> chosen = run::choose_tiers(tiers, bases, &passed_over);
  for (run::TierChoice& tier : chosen) tier.is_size_shared = tier.sized_by_user && are_tier_sizes_shared;
  return chosen;
}

}  // namespace sea::cli
