// The fetches that have yet to begin.
#pragma once

#include "uring_flusher/common/context.h"
#include "uring_flusher/prefetch/directory_queue.h"

namespace sea::mover {

struct FetchRequest {
  using Cause = view::Source::Cause;
  Handle<Entry> entry;
  Cause cause;
  int64_t most_bytes = INT64_MAX;  // from the base; a larger file comes only from the node's cache
  int64_t* allowance = nullptr;    // the bytes that guesses may still take
  bool is_awaited = false;         // a call of the job's is waiting, so the fetch waits for nothing else
  bool is_remembered = false;      // a rule from the history asks for it
  size_t turn = 0;                 // among those
  bool may_follow_peers = false;   // a larger file than `most_bytes` may come from a node whose job reads all of it
  bool needs_page_cache = false;   // it is not worth reading the file over the link again
};

using FetchQueue = DirectoryQueue<FetchRequest>;

}  // namespace sea::mover
