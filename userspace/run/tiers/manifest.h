// What `sea recover` needs to know of a run's set-up. With the journal it is the run's stored format.
//
// The file starts with the line "sea manifest VERSION". Each field is a line with its key and its size, then that many
// bytes, then a newline. A key that stands for a list is repeated. The last field is a checksum of all before it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/rule_program.h"

namespace sea::run {

inline constexpr std::string_view kManifestName = "/manifest";

struct Manifest {
  uint64_t run_id = 0;
  int64_t started_at = 0;  // seconds since the epoch
  int32_t supervisor = 0;
  std::string boot_id;
  std::string command;
  std::vector<std::string> bases;
  std::vector<std::string> directories;  // the run's own, one in each tier
  std::vector<int64_t> budgets;
  std::vector<RuleWord> rules;
  bool has_direct_rule = false;
  bool has_pack_rule = false;
  bool spans_nodes = false;
  std::vector<std::string> software;  // the one field that grows while the job runs: see table/areas.h

  // Returns 0 or a negative error number. The file appears whole or not at all.
  [[nodiscard]] int write(const std::string& directory) const;
  // Nothing if it is damaged, or of a later version.
  static std::optional<Manifest> parse(std::string_view text);
  static bool is_of_later_version(std::string_view text);
};

}  // namespace sea::run
