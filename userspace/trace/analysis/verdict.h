// Says whether Sea will help a job, and about how much. docs/tracing.md gives the method and how well it did.
#pragma once

#include "trace/analysis/shared_use.h"

namespace sea::trace {

Verdict judge(const Analysis& analysis, const SharedUse& shared);

}  // namespace sea::trace
