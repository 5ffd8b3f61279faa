// The files of the base's that the job has opened to read.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sea::mover {

struct Inputs {
  static constexpr size_t kMostNamed = 10'000;

  std::vector<std::pair<std::string, int64_t>> first;  // in order: each path, relative to its base, and its size
  uint64_t files = 0;
  uint64_t bytes = 0;
};

}  // namespace sea::mover
