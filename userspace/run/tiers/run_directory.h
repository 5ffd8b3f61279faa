// A run's private directory in each of its tiers. The first holds the table, and its lock says that the run
// has someone looking after it.
#pragma once

#include <string>
#include <vector>

#include "policies/schedule/concurrency_limiter.h"
#include "run/tiers/manifest.h"
#include "run/tiers/places.h"
#include "support/fd.h"
#include "support/rule_program.h"
#include "table/table.h"

namespace sea::run {

struct RunDescription {
  std::vector<std::string> bases;
  std::vector<TierChoice> tiers;
  std::vector<RuleWord> rules;
  bool has_direct_rule = false;
  Nanoseconds delay = 5 * kSecond;
  Nanoseconds checkpoint = 30 * kSecond;
  std::string library;
  std::string program;
  std::string command;
  std::string named_unintercepted;
  schedule::Caps caps;
  bool sends_large_files_early = true;
  bool rules_are_learned = false;
  int64_t prefetch_budget = 0;
  bool reads_ahead = false;
  bool has_leave_rule = false;
  std::string mount;
  bool notes_usage = false;
  bool has_pack_rule = false;
  bool spans_nodes = false;
  bool rules_are_remembered = false;
  std::string loader;
  bool treats_all_as_slow = false;
  bool keeps_reads = false;
  bool gathers_changes = false;
  bool seeks_software = false;
  bool has_stable_rule = false;
  std::vector<std::string> stable_directories;
  std::string dot_files;
  std::vector<std::string> other_mounts;
  view::Company company = view::Company::none;
  std::string task_settings;  // see cli/task_settings.h
  std::string job;
};

// The file in a run's directory that holds them.
inline constexpr std::string_view kTaskSettingsName = "/task-settings";

// Why no run can start under this process's `ulimit -f`, with the cure. Empty if one can.
std::string objection_to_file_size_limit();
// Makes the directories and the table, and returns the lock. Throws Refusal, leaving nothing behind.
Fd create_run(const RunDescription& description, view::Table& table);
// Fills in the part of a new table that a manifest gives, with no look at the bases. False if the table cannot grow.
bool apply_manifest(const Manifest& manifest, view::Table& table);
// Adds a software tree to a run that is under way. `root` has what describe_root() gave. False if there is no room.
bool add_software_tree(view::Table& table, const std::string& path, const view::Base& root);
// Blocks. All that a run needs to know of the directory's file system.
view::Base describe_root(const std::string& path, const FileSystem& file_system);

// The lock of a run that nobody is looking after. EWOULDBLOCK if somebody is.
Fd lock_run(const std::string& directory);

// Whether this is a real directory of this user's, closed to others. Nothing else is ever trusted.
bool is_private_directory(const std::string& path);
// This user's runs with a directory in one of these tiers, each by its first directory.
std::vector<std::string> runs_in(const std::vector<std::string>& tiers);
// Those that a process of Sea's is serving, wherever their tiers are.
std::vector<std::string> served_runs();

// The first goes last, so that a run which is killed meanwhile can still be found and finished.
void remove_run(const std::vector<std::string>& directories);

// The `sea recover` command for a run.
std::string recover_command(std::string_view directory);

}  // namespace sea::run
