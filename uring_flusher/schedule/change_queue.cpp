#include "uring_flusher/schedule/change_queue.h"

#include <cstddef>
#include <utility>

namespace sea::mover {
namespace {

template <class Element>
Element take_next(std::vector<Element>& elements, size_t& next) {
  const Element element = elements[next++];
  // A queue that never runs dry must not keep all that has been through it.
  if (2 * next >= elements.size())
    elements.erase(elements.begin(), elements.begin() + static_cast<ptrdiff_t>(std::exchange(next, 0)));
  return element;
}

}  // namespace

void ChangeQueue::push(const Change& change) {
  const bool has_times = change.since != 0 || change.given_up_at != 0;
  directory_ = change.directory;
  heads_.push_back(
      Head{change.serial, change.cell, change.type, has_times, change.pending, change.destruction, change.megabytes});
  if (has_times) times_.push_back({change.since, change.given_up_at});
}

Change ChangeQueue::pop() {
  const Head head = take_next(heads_, next_head_);
  const Times times = head.has_times ? take_next(times_, next_times_) : Times{};
  return {head.serial,      head.cell,      directory_,  head.type,        head.pending,
          head.destruction, head.megabytes, times.since, times.given_up_at};
}

}  // namespace sea::mover
