// Rules in the making.
#pragma once

#include "policies/learner/globs.h"

namespace sea::learner {

struct Draft {
  std::vector<Pattern> patterns;
  uint64_t weight = 0;
  Nanoseconds first_use = 0;
  size_t files = 0;  // of the inputs that it was drafted for
  Action action = Action::flush;
  bool prefetch = false;
  bool sized = false;         // is to give the size of its largest file
  std::vector<Range> ranges;  // the only parts to prefetch
  bool early = false;
  bool lazy = false;
  bool on_trial = false;  // it is written down, to be checked against the next run, but not used

  [[nodiscard]] std::string glob() const { return joined(patterns); }
};

// Joins neighbours, light ones first, until there are at most `most`. What cannot be joined goes, lightest first.
void shorten(std::vector<Draft>& drafts, size_t most);

// The names that a rule decides, counted over all the traces.
struct Tally {
  uint64_t files = 0;
  uint64_t bytes = 0;
  uint64_t largest = 0;

  void add(const Name& name);
};

struct Evidence {
  Tally read;
  Tally skimmed;
  Tally kept;
  Tally passing;
  Tally passing_directories;
  Nanoseconds first_read = INT64_MAX;
  bool reopened = false;  // one of its inputs was opened more than once

  void add(const Name& name);
};

// One for each draft, and a last one for the names that none of them matches.
std::vector<Evidence> evidence_for(const std::vector<Draft>& drafts, const Observations& seen);

}  // namespace sea::learner
