// Rules that would change what a job leaves behind, and that only a person may therefore turn on.
#pragma once

#include "policies/learner/drafts.h"

namespace sea::learner {

struct Suggestion {
  std::string glob;
  std::string_view action;
  Tally kept;
};

// At most one directory to make scratch, and one to pack.
std::vector<Suggestion> suggest(const Observations& seen);

}  // namespace sea::learner
