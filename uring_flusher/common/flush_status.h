#pragma once

#include "policies/schedule/flush_order.h"
#include "uring_flusher/common/context.h"

namespace sea::mover {

using schedule::Destruction;
using schedule::FlushPriority;

// What the table says about a local file, over all its names.
struct FlushStatus {
  FlushPriority priority = FlushPriority::scratch;
  bool at_once = false;    // it is at a `direct` path
  bool is_early = false;   // it is the first version at a path of an `early` rule
  bool evicts = true;      // every name that is kept asks for that
  bool replaces = false;   // flushing it destroys what may be the last of an original
  bool unflushed = false;  // under a name that is kept
  bool is_shared_update = false;
  bool scratch_unflushed = false;
  bool packed = false;    // under some name
  bool is_lossy = false;  // the base has less of it than the job may need, which is no matter while it stays local
  Nanoseconds replaced_at = 0;

  // Needs the lock.
  static FlushStatus of(const view::Table& table, Ref<Local> local);
};

}  // namespace sea::mover
