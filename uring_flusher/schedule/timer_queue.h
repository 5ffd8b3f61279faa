// Serials in order of time. A million files are each on two of these, so it keeps them in short sorted arrays, at under
// a third of the memory that a node for each would take.
#pragma once

#include <map>
#include <vector>

#include "support/function_ref.h"
#include "support/sys.h"

namespace sea::mover {

class TimerQueue {
 public:
  struct Mark {
    Nanoseconds time;
    uint32_t serial;
    auto operator<=>(const Mark&) const = default;  // NOLINT(modernize-use-nullptr): Clang 14 sees a 0 in the default
  };

  // As for a set: nothing happens if the mark is already there, or already gone.
  void insert(Mark mark);
  void erase(Mark mark);

  [[nodiscard]] bool empty() const { return runs_.empty(); }
  [[nodiscard]] Mark first() const { return runs_.begin()->second.front(); }
  // In order, until `visit` returns false. It must not change the queue.
  void visit_while(FunctionRef<bool(Mark)> visit) const;

 private:
  // None is empty. Each holds the marks that are at least its key and less than the next one's.
  std::map<Mark, std::vector<Mark>> runs_;
};

}  // namespace sea::mover
