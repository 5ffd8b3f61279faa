// The original Sea's sea.ini, as plain data.
#pragma once

#include <cstdint>
#include <map>

#include "policies/original/lines.h"

namespace sea::policy::original {

// A path with its variable replaced.
struct Place {
  std::string path;
  std::string origin;  // "FILE:LINE: key", to start a message with
};

struct Settings {
  Place mount;
  Place base;
  std::vector<std::vector<Place>> levels;  // the tiers, fastest first
  int64_t room_for_new_file = 0;           // max_fs x n_threads
  int log_level = 1;
  Place log_file;
  std::vector<std::string> warnings;
};

// Throws Refusal: "FILE:LINE: cause; cure".
Settings parse_ini(const Source& source, const std::map<std::string, std::string>& environment);

}  // namespace sea::policy::original
