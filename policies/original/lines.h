#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace sea::policy::original {

// A file of a set-up, as it was read. One that is missing has no text.
struct Source {
  std::string name;
  std::string text;
};

struct Line {
  size_t number;
  std::string text;
};

// Without padding, and without those that are blank. Throws Refusal if the file is not text.
std::vector<Line> lines_of(const Source& source);
std::string_view trimmed(std::string_view text);

}  // namespace sea::policy::original
