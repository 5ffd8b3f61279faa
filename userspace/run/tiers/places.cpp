#include "run/tiers/places.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "launch/settings.h"
#include "run/resources/memory.h"
#include "support/error.h"
#include "support/log.h"
#include "support/path.h"
#include "support/units.h"
#include "table/header.h"

namespace sea::run {
namespace {

// The table alone takes a mebibyte or two.
constexpr int64_t kSmallestDevice = 4 << 20;
constexpr size_t kRunNameBytes = 40;

uint64_t device_of(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_dev : 0;
}

// Why a directory cannot be a tier, or nothing.
std::string objection_to(const std::string& path, const FileSystem& file_system) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || access(path.c_str(), W_OK | X_OK) != 0) return "you may not write there";
  if (file_system.medium == Medium::network)
    return "it is on " + file_system.type + ", and a tier must be this node's own memory or disk";
  if ((status.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH)
    return "any user could replace Sea's files there (chmod +t would stop that)";
  if (path.size() + kRunNameBytes > view::kMaxTierPath)
    return "its path is longer than " + std::to_string(view::kMaxTierPath - kRunNameBytes) + " bytes";
  return {};
}

// Other jobs may have filled it, so this is no mistake of the user's.
std::string lack_of_room(const FileSystem& file_system) {
  return file_system.size > 0 && file_system.free < kSmallestDevice
             ? "it has less than " + format_size(kSmallestDevice) + " free"
             : "";
}

int64_t default_budget(const FileSystem& file_system) {
  const int64_t on_device = room_on_device(file_system);
  return file_system.medium == Medium::memory ? std::min(on_device, default_memory_budget(memory_limits())) : on_device;
}

TierChoice named_tier(const std::string& named) {
  const std::string directory = tier_directory(named);
  const std::string size_text = named.substr(std::min(directory.size() + 1, named.size()));
  const auto size = static_cast<int64_t>(parse_size(size_text).value_or(0));
  const std::string option = setting("tier").origin;
  std::error_code ignored;
  if (const std::string bare = named.substr(named.starts_with(':') ? 1 : 0);
      parse_size(bare) && !std::filesystem::is_directory(named, ignored))
    throw Refusal{option + " " + shell_word(named) + ": name a directory before the size, as in /dev/shm:" + bare +
                  " for memory or /tmp:" + bare + " for a disk"};
  if (directory != named && size == 0) {
    throw Refusal{option + " " + shell_word(named) + ": '" + printable(size_text) +
                  "' is not a size above zero; write one such as 512M or 20G"};
  }
  const std::string path = canonical_directory(directory, option);
  const FileSystem file_system = file_system_at(path).value_or(FileSystem{Medium::disk});
  if (const std::string objection = objection_to(path, file_system); !objection.empty()) {
    throw Refusal{option + " " + shell_word(directory) + ": " + objection +
                  "; name another, or leave it out for Sea to choose"};
  }
  return {path, file_system, size > 0 ? size : default_budget(file_system), size > 0};
}

// A comma may also be part of a directory's name.
std::vector<std::string> equal_tiers(std::string named) {
  std::vector<std::string> tiers;
  std::error_code ignored;
  for (size_t comma = 0; (comma = named.find(',', comma + 1)) != std::string::npos;) {
    if (tier_directory(named).size() > comma && std::filesystem::is_directory(tier_directory(named), ignored)) break;
    if (!std::filesystem::is_directory(tier_directory(named.substr(0, comma)), ignored)) continue;
    tiers.push_back(named.substr(0, comma));
    named.erase(0, std::exchange(comma, 0) + 1);
  }
  tiers.push_back(named);
  return tiers;
}

std::vector<TierChoice> found_tiers(const std::vector<std::string>& bases, std::vector<std::string>& passed_over) {
  std::vector<TierChoice> tiers;
  std::set<uint64_t> devices;
  for (const std::string& path : usual_tiers()) {
    const FileSystem file_system = file_system_at(path).value_or(FileSystem{Medium::disk});
    std::string objection = objection_to(path, file_system);
    if (objection.empty()) objection = lack_of_room(file_system);
    const uint64_t device = device_of(path);
    const bool has_memory = std::any_of(
        tiers.begin(), tiers.end(), [](const TierChoice& tier) { return tier.file_system.medium == Medium::memory; });
    const bool holds_base =
        std::any_of(bases.begin(), bases.end(), [&](const std::string& base) { return device_of(base) == device; });
    if (objection.empty() && (devices.contains(device) || (has_memory && file_system.medium == Medium::memory)))
      objection = "an earlier tier has the same space";
    if (objection.empty() && holds_base && !tiers.empty()) objection = "the base is on the same device";
    if (!objection.empty()) {
      passed_over.push_back(printable(path) + ": " + objection);
      continue;
    }
    devices.insert(device);
    tiers.push_back({path, file_system, default_budget(file_system)});
  }
  return tiers;
}

}  // namespace

std::string canonical_directory(const std::string& path, const std::string& option) {
  std::error_code error;
  std::string canonical = std::filesystem::canonical(path, error);
  if (!error && !std::filesystem::is_directory(canonical, error))
    error = std::make_error_code(std::errc::not_a_directory);
  if (!error && access(canonical.c_str(), X_OK) != 0) error = {errno, std::generic_category()};
  if (error)
    throw Refusal{option + " " + shell_word(path) + ": " + error.message() +
                  "; name a directory that exists and that you may enter"};
  return canonical;
}

int64_t room_on_device(const FileSystem& file_system) {
  return file_system.size > 0 ? file_system.free - file_system.free / 8 : INT64_MAX;
}

CacheChoice choose_cache(const std::string& named, bool creates) {
  if (named.empty()) return {};
  const std::string source = setting("cache").origin;
  std::error_code error;
  const size_t colon = named.rfind(':');
  const bool has_size = colon != std::string::npos && named.find('/', colon) == std::string::npos &&
                        !std::filesystem::is_directory(named, error);
  const std::string directory = has_size ? named.substr(0, colon) : named;
  const auto size = static_cast<int64_t>(has_size ? parse_size(named.substr(colon + 1)).value_or(0) : 0);
  // A forgotten unit would empty the cache.
  if (has_size && size < 64 << 10)
    throw Refusal{source + " " + shell_word(named) + ": '" + printable(named.substr(colon + 1)) +
                  "' is not a size of at least 64K; write one such as 512M or 20G"};
  if (!has_size && parse_size(named) && !std::filesystem::is_directory(named, error))
    throw Refusal{source + " " + shell_word(named) +
                  ": name a directory before the size, as in /tmp:" + printable(named)};
  const auto refuse_network = [&](const std::string& path) {
    if (const auto found = file_system_at(path); found && found->medium == Medium::network)
      throw Refusal{source + " " + shell_word(directory) + ": it is on " + found->type +
                    "; name a directory on this node's own disk"};
  };
  if (creates && !std::filesystem::exists(directory, error)) {
    refuse_network(std::filesystem::absolute(directory, error).parent_path());
    mkdir(directory.c_str(), 0700);
  }
  const std::string path = canonical_directory(directory, source);
  refuse_network(path);
  return {path, size};
}

std::vector<std::string> choose_bases(const std::vector<std::string>& named, std::vector<std::string>* stable) {
  std::set<std::string> sorted;
  std::error_code ignored;
  for (const std::string& path : named) {
    // A script that was written before the word had a meaning may have a directory of that name.
    if (path != kEveryNetworkMount || std::filesystem::is_directory(path, ignored)) {
      sorted.insert(canonical_directory(path, setting("dir").origin));
      continue;
    }
    for (const std::string& mount : network_mounts()) {
      if (access(mount.c_str(), X_OK) == 0 && std::filesystem::is_directory(mount, ignored)) sorted.insert(mount);
    }
  }
  if (sorted.empty()) sorted.insert(canonical_directory(".", "the working directory"));
  for (size_t index = 0; stable != nullptr && index < stable->size(); ++index)
    sorted.insert((*stable)[index] = canonical_directory((*stable)[index], setting("stable").origin));
  std::vector<std::string> bases;
  for (const std::string& path : sorted) {
    if (path == "/" || is_within(path, "/proc") || is_within(path, "/sys") || path == "/dev") {
      throw Refusal{"Sea cannot manage " + path + "; name the directory that holds the job's data with --dir"};
    }
    if (std::none_of(bases.begin(), bases.end(), [&](const std::string& outer) { return is_within(path, outer); }))
      bases.push_back(path);
  }
  if (bases.size() > view::kMaxBases)
    throw Refusal{"--dir names more than " + std::to_string(view::kMaxBases) +
                  " directories; name one that holds them"};
  return bases;
}

std::vector<TierChoice> choose_tiers(const std::vector<std::string>& named, const std::vector<std::string>& bases,
                                     std::vector<std::string>* passed_over) {
  std::vector<std::string> unheard;
  if (named.empty()) return found_tiers(bases, passed_over != nullptr ? *passed_over : unheard);
  std::vector<std::pair<std::string, size_t>> with_levels;
  for (size_t level = 0; level < named.size(); ++level) {
    for (const std::string& tier : equal_tiers(named[level])) with_levels.emplace_back(tier, level);
  }
  if (with_levels.size() > view::kMaxTiers)
    throw Refusal{setting("tier").origin + " is given more than " + std::to_string(view::kMaxTiers) +
                  " times; name fewer"};
  std::vector<TierChoice> tiers;
  for (const auto& [tier, level] : with_levels) {
    tiers.push_back(named_tier(tier));
    tiers.back().level = level + 1;
    if (std::count_if(tiers.begin(), tiers.end(),
                      [&](const TierChoice& other) { return other.path == tiers.back().path; }) > 1) {
      throw Refusal{setting("tier").origin + " " + shell_word(tiers.back().path) +
                    " is given twice; name each tier once"};
    }
  }
  std::erase_if(tiers, [&](const TierChoice& tier) {
    const std::string lack = lack_of_room(tier.file_system);
    if (!lack.empty()) log::warn(setting("tier").origin + " " + shell_word(tier.path) + " is left out: " + lack);
    return !lack.empty();
  });
  return tiers;
}

void size_for_job(std::vector<TierChoice>& tiers, int64_t job_memory_bound) {
  int64_t left = predicted_memory_budget(memory_limits(), job_memory_bound);
  int64_t sharing = 0;
  for (const TierChoice& tier : tiers) {
    if (tier.file_system.medium == Medium::memory) tier.sized_by_user ? left -= tier.budget : ++sharing;
  }
  for (TierChoice& tier : tiers) {
    if (tier.file_system.medium != Medium::memory || tier.sized_by_user || left <= 0) continue;
    tier.budget = std::min(room_on_device(tier.file_system), left / sharing);
    tier.sized_by_prediction = true;
  }
}

std::string objection_to_tier(const std::string& path) {
  const FileSystem file_system = file_system_at(path).value_or(FileSystem{Medium::disk});
  const std::string objection = objection_to(path, file_system);
  return objection.empty() ? lack_of_room(file_system) : objection;
}

std::vector<std::string> doubts_about(const std::vector<TierChoice>& tiers, const std::vector<std::string>& bases) {
  std::vector<std::string> doubts;
  for (const TierChoice& tier : tiers) {
    const std::string subject = "the tier " + printable(tier.path);
    if (tier.sized_by_user && tier.file_system.size > 0 && tier.budget > tier.file_system.free) {
      doubts.push_back(subject + " is given " + format_size(tier.budget) + ", but its device has only " +
                       format_size(tier.file_system.free) + " free; give a smaller size, or none for Sea to choose");
    }
    for (const std::string& base : bases) {
      if (!is_within(tier.path, base)) continue;
      doubts.push_back(subject + " is inside the base " + printable(base) +
                       ", where the job can see and remove Sea's own files; name a --tier outside it");
    }
  }
  return doubts;
}

std::vector<std::string> usual_tiers() {
  std::vector<std::string> paths;
  for (const std::string& candidate :
       {std::string{"/dev/shm"}, variable("SLURM_TMPDIR"), variable("TMPDIR"), std::string{"/tmp"}}) {
    std::error_code error;
    const std::string path = std::filesystem::canonical(candidate, error);
    if (!error && std::filesystem::is_directory(path, error) && std::count(paths.begin(), paths.end(), path) == 0)
      paths.push_back(path);
  }
  return paths;
}

std::vector<std::string> tiers_to_search() {
  std::vector<std::string> paths = usual_tiers();
  for (const std::string& named : setting("tier").values) {
    for (const std::string& tier : equal_tiers(named)) {
      std::error_code error;
      const std::string path = std::filesystem::canonical(tier_directory(tier), error);
      if (!error && std::ranges::count(paths, path) == 0) paths.push_back(path);
    }
  }
  return paths;
}

std::string tier_directory(const std::string& named) {
  std::error_code error;
  const size_t colon = named.rfind(':');
  const bool whole = colon == std::string::npos || named.find('/', colon) != std::string::npos ||
                     std::filesystem::is_directory(named, error);
  return whole ? named : named.substr(0, colon);
}

}  // namespace sea::run
