// The files of the base's that the job has opened to read.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/sys.h"

namespace sea::mover {

struct Inputs {
  static constexpr size_t kMostNamed = 10'000;

  struct Input {
    Input(std::string name, int64_t bytes) : path{std::move(name)}, size{bytes} {}
    std::string path;  // relative to its base
    int64_t size;
    Nanoseconds noted_at = sys::now();
  };

  Nanoseconds started_at = sys::now();
  std::vector<Input> first;  // in order
  uint64_t files = 0;
  uint64_t bytes = 0;
};

}  // namespace sea::mover
