// The original Sea's three lists, as a policy of ours.
#pragma once

#include "policies/original/lines.h"
#include "policies/rules/policy.h"

namespace sea::policy::original {

struct Lists {
  Source flush;
  Source evict;
  Source prefetch;
};

struct ListPolicy {
  Policy policy;
  std::vector<std::string> origins;  // of each rule, for a reader
};

// A new file starts in the first tier with `room_for_new_file` free. Throws Refusal: "FILE:LINE: cause; cure".
ListPolicy translate_lists(const Lists& lists, int64_t room_for_new_file);

// As a policy file.
std::string policy_text(const ListPolicy& translated);

}  // namespace sea::policy::original
