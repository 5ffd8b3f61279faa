// The order that keeps the promise that nothing is lost: what the base had goes only after all that the job wrote
// earlier has arrived, since any of that may be what the job made of it.
#pragma once

#include <cstdint>

namespace sea::schedule {

// A dirty file, as far as order goes. Spills take them in this order too.
enum class Pending : uint8_t { timely, replacing, deferred, scratch };

// What a change to the base destroys there. A flush that cannot wait makes its changes in this order.
enum class Destruction : uint8_t {
  none,
  replacement,  // of what may be the last of an original: something that the base had before the run
  removal,      // of the same
  cleanup,      // the removal of anything else that the run put there
};

constexpr Destruction destruction_of_flush(bool may_hold_original) {
  return may_hold_original ? Destruction::replacement : Destruction::none;
}

// Scratch that was spilled goes at once, since its room may be needed.
constexpr Destruction destruction_of_removal(bool may_hold_original, bool is_scratch) {
  return may_hold_original ? Destruction::removal : is_scratch ? Destruction::none : Destruction::cleanup;
}

// Whether a file that became dirty before the job made a change must be durable on the base before that change is.
constexpr bool must_precede(Pending earlier, Destruction later) {
  switch (later) {
    case Destruction::none:
      return false;
    case Destruction::replacement:  // two of these cannot each be first, and scratch never arrives
      return earlier == Pending::timely || earlier == Pending::deferred;
    case Destruction::removal:  // waits until the job has given up its scratch too
      return true;
    case Destruction::cleanup:  // so that other nodes see a renamed file under one name or the other
      return earlier == Pending::timely || earlier == Pending::replacing;
  }
  return true;
}

// Whether a change also waits for the files that were written by the time such an earlier file was deleted.
constexpr bool follows_deleted_files(Destruction later) {
  return later == Destruction::replacement || later == Destruction::removal;
}

}  // namespace sea::schedule
