#include "cli/original_setup.h"

#include <filesystem>
#include <set>

#include "launch/node.h"
#include "policies/rules/variables.h"
#include "run/tiers/places.h"
#include "support/error.h"
#include "support/files.h"
#include "support/path.h"
#include "table/header.h"

namespace sea::cli {
namespace {

namespace fs = std::filesystem;
namespace original = policy::original;

original::Source read_list(const fs::path& path) {
  std::error_code ignored;
  // A dangling link is not a missing list: to go on would leave every file unflushed.
  if (fs::symlink_status(path, ignored).type() == fs::file_type::not_found) return {path, ""};
  return {path, read_source(path, policy::kMaxPolicyBytes, "read", "make it a file that you can read")};
}

// Sets `problem` instead, if there is no such directory.
std::string directory_at(const original::Place& place, std::string& problem) {
  std::error_code error;
  std::string path = fs::canonical(place.path, error);
  if (!error && !fs::is_directory(path, error)) error = std::make_error_code(std::errc::not_a_directory);
  if (!error) return path;
  problem = error.message();
  if (place.path.find('$') != std::string::npos) {
    problem += " (a variable must be the whole path, and have no $)";
  } else if (place.path.find('/') == std::string::npos) {
    problem += " (and no variable of that name is exported)";
  }
  return {};
}

std::string required_directory(const original::Place& place) {
  std::string problem;
  std::string path = directory_at(place, problem);
  if (!problem.empty())
    throw Refusal{place.origin + " " + shell_word(place.path) + ": " + problem + "; name a directory that exists"};
  return path;
}

void choose_tiers(OriginalSetup& setup) {
  RunPlaces& places = setup.places;
  std::set<std::string> taken;
  for (const std::vector<original::Place>& level : setup.settings.levels) {
    std::string equals;
    for (const original::Place& place : level) {
      std::string problem;
      const std::string path = directory_at(place, problem);
      if (problem.empty()) problem = run::objection_to_tier(path);
      if (path == places.directories[0] || path == places.mount || taken.contains(path)) problem = "it is named twice";
      if (taken.size() == view::kMaxTiers) problem = "a run has at most " + counted(view::kMaxTiers, "tier");
      if (problem.empty()) {
        taken.insert(path);
        equals += (equals.empty() ? "" : ",") + path;
      } else {
        setup.settings.warnings.push_back(place.origin + " " + shell_word(place.path) + " is skipped: " + problem);
      }
    }
    if (!equals.empty()) places.tiers.push_back(equals);
  }
}

}  // namespace

OriginalSetup load_original_setup(const std::string& home) {
  const fs::path directory = home.empty() ? variable("SEA_HOME") : home;
  if (directory.empty()) throw Refusal{"SEA_HOME is not set; export it, naming the directory that holds sea.ini"};
  const fs::path ini = directory / "sea.ini";
  OriginalSetup setup{original::parse_ini(
      {ini, read_source(ini, policy::kMaxPolicyBytes, "read", "SEA_HOME must name the directory that holds sea.ini")},
      policy::variables_for({}, own_environment()).environment)};
  const original::Lists lists{read_list(directory / ".sea_flushlist"), read_list(directory / ".sea_evictlist"),
                              read_list(directory / ".sea_prefetchlist")};
  setup.files = {ini, lists.flush.name, lists.evict.name, lists.prefetch.name};
  setup.lists = original::translate_lists(lists, setup.settings.room_for_new_file);

  const std::string base = required_directory(setup.settings.base);
  const std::string mount = required_directory(setup.settings.mount);
  if (mount != base && (is_within(mount, base) || is_within(base, mount)))
    throw Refusal{setup.settings.mount.origin +
                  " and the base lie one inside the other; name an empty directory elsewhere, or the base itself"};
  setup.places = {.directories = {base}, .mount = mount != base ? mount : ""};
  choose_tiers(setup);
  if (setup.places.tiers.empty()) {
    // The original would write every file straight to the base, and apply no list to it.
    setup.settings.warnings.emplace_back(
        "no tier of " + printable(ini.string()) +
        " can be used, so Sea finds its own, and saves every file whatever the lists say");
    setup.lists.policy.rules.clear();
    setup.lists.origins.clear();
  }
  Words& warnings = setup.lists.policy.warnings;
  warnings.insert(warnings.begin(), setup.settings.warnings.begin(), setup.settings.warnings.end());
  return setup;
}

}  // namespace sea::cli
