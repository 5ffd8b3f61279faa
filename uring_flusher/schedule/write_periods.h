// The periods during which the job was writing its dirty files.
//
// A file may have held an original's data at first, and have been overwritten once the job had copied that to another.
// So a change that must wait for a file also waits for all that were begun before that one was last written.
#pragma once

#include <vector>

#include "uring_flusher/common/context.h"

namespace sea::mover {

class WritePeriods {
 public:
  WritePeriods() = default;
  // Looks at each file in its tier.
  WritePeriods(view::Table& table, const std::vector<Handle<Local>>& files);

  // The first moment, from `time` on, at which none of them was being written.
  [[nodiscard]] Nanoseconds end_after(Nanoseconds time) const;

 private:
  std::vector<std::pair<Nanoseconds, Nanoseconds>> periods_;  // in order, and apart
};

}  // namespace sea::mover
