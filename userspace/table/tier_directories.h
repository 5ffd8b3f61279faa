// For Sea's own programs only, since it allocates.
#pragma once

#include <string>
#include <vector>

#include "table/table.h"

namespace sea::view {

inline std::vector<std::string> tier_directories(const Table& table) {
  std::vector<std::string> directories;
  for (size_t tier = 0; tier < table.settings().tier_count; ++tier)
    directories.emplace_back(table[table.settings().tiers[tier].path]);
  return directories;
}

}  // namespace sea::view
