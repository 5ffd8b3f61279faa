#include "uring_flusher/flush/lock_file.h"

namespace sea::mover {

Task<StepResult> with_lock_file(Loop& loop, const OpenDirectory& directory, std::string name, bool is_repeat,
                                FunctionRef<Task<StepResult>()> act) {
  // A turn takes two round trips, so a marker that stays this long was left by a run that died.
  const Nanoseconds longest = is_repeat ? 100 * kMillisecond : 5 * kSecond;
  const std::string marker{view::temporary_name(hash_bytes(name, 0), 0).view()};
  const At at = directory.at(marker);
  long made = -EEXIST;
  for (const Nanoseconds end = sys::now() + longest; made == -EEXIST && sys::now() < end;) {
    made = co_await loop.open(at, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (made == -EEXIST) co_await loop.sleep(20 * kMillisecond);
  }
  if (made >= 0) co_await loop.close(static_cast<int>(made));
  StepResult step{made == -EEXIST ? 0 : made, "take a turn to publish"};
  if (!step.failed()) step = co_await act();
  const long removed = co_await loop.unlink(at);
  if (!step.failed() && removed != -ENOENT) step = {removed, "remove a temporary file beside"};
  co_return step;
}

}  // namespace sea::mover
