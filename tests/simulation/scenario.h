// What a seed chooses before its schedule starts. Each seed leaves most features out, since a rare order of a few
// calls is far likelier when nothing else gets in the way.
#pragma once

#include "kernel.h"

namespace sea::simulation {

// What a process of the job does next. Most take several calls.
enum class Deed : uint8_t {
  write,
  append,
  touch,
  read,
  stat,
  list,
  unlink,
  rename,
  link,
  symlink,
  chmod,
  mkdir,
  rmdir,
  rename_directory,
  compress,   // makes a file from another, and removes that
  update,     // makes a file from another, and renames it over that
  patch,      // opens a file again and again to change it in place
  hold_open,  // opens a file and keeps it open, or goes on with the one that is
};
inline constexpr size_t kDeeds = static_cast<size_t>(Deed::hold_open) + 1;

enum class Sharing : uint8_t {
  none,        // each process has a directory of its own, so a plain directory says what each call must give
  processes,   // they race for the same names
  other_node,  // ... and so does another node
};

// A bound of zero turns each off.
struct Misfortunes {
  uint32_t faults = 0;
  uint32_t fault_every = 0;  // calls to the base
  bool faults_strike_job = false;
  bool only_syncs_fail = false;
  uint32_t refused_writes = 0;  // of the mover's, as by a base that is nearly full
  uint32_t kills = 0;
  uint32_t kill_every = 0;  // steps
  bool kills_job = false;
  bool kills_mover = false;
  bool kills_all_at_once = false;
};

struct Scenario {
  explicit Scenario(Random& random);
  [[nodiscard]] std::string text() const;
  // Whether the policy has this action for a path, or for a directory above.
  [[nodiscard]] bool has_action(std::string_view path, std::string_view action) const;
  [[nodiscard]] bool has_rule(std::string_view action) const { return has_action(".x.y", action); }
  [[nodiscard]] std::string policy() const;
  [[nodiscard]] std::string home_of(size_t process) const;

  Sharing sharing;
  size_t processes;
  uint32_t deeds;  // of each process
  std::vector<Deed> mix;
  Nanoseconds longest_pause;             // between deeds
  std::vector<std::string> directories;  // each empty or ending in a slash
  std::vector<std::string> files;

  std::string_view delay;
  std::string_view checkpoint;
  std::string_view action_for_x;  // names that end in ".x"
  std::string_view action_for_y;
  std::string_view action_for_rest;
  int64_t tier_budget;
  bool drains;
  bool is_slow;  // so Sea copies what the job reads, and gathers its changes
  bool is_stable;
  bool has_cache;  // which an earlier run has filled

  Machine machine;
  Bias bias;
  Misfortunes misfortunes;
};

}  // namespace sea::simulation
