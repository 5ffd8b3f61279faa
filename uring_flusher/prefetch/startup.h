// What a job's software touched as it started, so that the next run can ask for all of it at once.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sea::mover {

struct StartupStep {
  // Stored in the history: never change a letter.
  enum Kind : char {
    tree = 't',         // an installation that the job's software is in
    search_path = 's',  // a directory that may hold data beside software
    directory = 'd',    // one that was listed
    file = 'f',
    loaded = 'l',  // a program or a library that was mapped before Sea could give it a copy
  };
  Kind kind;
  std::string path;
  std::vector<uint32_t> ranges{};  // of a large library, the parts that were used: starts and ends in kibibytes
  bool is_paged_in = false;        // it was mapped from the base, so the page cache shows those parts; not stored

  auto operator<=>(const StartupStep&) const =
      default;  // NOLINT(modernize-use-nullptr): Clang 14 sees a 0 in the default
};

// In the order in which the job came to them.
using Startup = std::vector<StartupStep>;
inline constexpr size_t kMostStartupSteps = 20'000;

}  // namespace sea::mover
