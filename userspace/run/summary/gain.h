// What a run has gained, what still cost it time, and what would help. docs/summary.md has the method.
#pragma once

#include <optional>
#include <string>

#include "run/summary/report.h"

namespace sea::run {

struct Gain {
  // The waiting that the job's processes were spared, less the waiting that Sea caused. Nothing if it was not measured.
  std::optional<Nanoseconds> saved;
  // Each is ready to show. Only the last may be empty.
  std::string verdict;
  std::string remainder;
  std::string advice;

  static Gain of(const RunReport& report, const Ending& ending);
};

}  // namespace sea::run
