// What a flush does when another node has written the same name meanwhile.
//
// The last whole write wins, as in a plain directory, if the job wrote blindly. If it may have relied on what it found
// at the name, replacing the other version would leave what no order of the two jobs could. Both are then kept.
#pragma once

#include "uring_flusher/flush/snapshot.h"

namespace sea::mover {

enum class Reliance : uint8_t {
  none,
  looked,    // the job found the name free, or the base had an earlier version of this very file
  built_on,  // ... and the file is meant to add to whatever the name held
};

// For a name that has a local file. In doubt it is the greater.
Reliance reliance_of(view::Table& table, Handle<Entry> name);

class Conflicts {
 public:
  Conflicts(Context& context, Temporaries& temporaries) : context_{context}, temporaries_{temporaries} {}

  // Comes just before the rename, under the name's lock. Gives the job's file another name if it must not replace what
  // the base has.
  Task<StepResult> make_way(const Snapshot& snapshot, const Snapshot::Target& target, const Placed& placed,
                            Reliance reliance);

 private:
  Context& context_;
  Temporaries& temporaries_;
};

}  // namespace sea::mover
