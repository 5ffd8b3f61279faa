// Finds the files that a policy wants prefetched, rule by rule and in order of name.
#pragma once

#include "uring_flusher/prefetch/directory_scanner.h"
#include "uring_flusher/prefetch/fetcher.h"

namespace sea::mover {

// Lists only the directories in which a rule could still match. A lazy rule begins when the job opens one of its files.
Task<> prefetch_by_rules(Context& context, Fetcher& fetcher);

}  // namespace sea::mover
