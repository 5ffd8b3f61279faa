#include "uring_flusher/flush/lock_file.h"

#include "table/temporary_names.h"
#include "uring_flusher/flush/temporaries.h"

namespace sea::mover {
namespace {

// A lock is held for a second at most, so one holder that keeps it this long has most likely died.
constexpr Nanoseconds kLongestHold = 5 * kSecond;

std::string fence_of(const std::string& holder) { return holder.substr(0, holder.find('/')); }

// Blocks, as do those that use it. `holder` is empty if the lock is free, or names nobody.
long read_holder(At lock, std::string& holder) {
  NameText target;
  const long size = sys::readlink(lock.dir, lock.path, target.data(), NameText::capacity() - 1);
  target.resize(std::max(size, 0L));
  holder = target.view();
  if (!view::is_temporary_name(fence_of(holder))) holder.clear();
  return size >= 0 || size == -ENOENT || size == -EINVAL ? 0 : size;
}

// On a base that has no symbolic links the lock is an empty file, and so cannot say whose it is.
long make_lock(At lock, const std::string& holder, bool& is_anonymous) {
  const long linked = sys::call(SYS_symlinkat, holder.c_str(), lock.dir, lock.path);
  is_anonymous = linked == -EPERM || linked == -EOPNOTSUPP || linked == -ENOSYS;
  return is_anonymous
             ? std::min(Fd{sys::open(lock.dir, lock.path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)}.get(), 0)
             : linked;
}

// Gives -EEXIST if it is there. A client may remember that a name was missing, but it asks again before it makes a
// link, and a link to a directory is never made.
long look_for_lock(At lock, std::string& holder) {
  sys::call(SYS_linkat, lock.dir, ".", lock.dir, lock.path, 0);
  struct stat status {};
  const int found = sys::stat(lock.dir, lock.path, status);
  if (found == 0) read_holder(lock, holder);
  return found == 0 ? -EEXIST : found == -ENOENT ? 0 : found;
}

long unless_missing(long result) { return result == -ENOENT ? 0 : result; }

long remove_lock_of(At lock, const std::string& holder) {
  std::string found;
  if (const long error = read_holder(lock, found)) return error;
  return fence_of(found) == fence_of(holder) ? unless_missing(sys::unlink(lock.dir, lock.path)) : 0;
}

// Another user's staging directory is closed to us, and that user's holder is then not stopped.
long break_lock(At lock, const std::string& holder) {
  const long fenced = holder.empty() ? 0 : unless_missing(remove_temporary({lock.dir, fence_of(holder).c_str()}));
  if (fenced == -ENOTEMPTY) return 0;  // it is alive after all
  return fenced < 0 && fenced != -EACCES ? fenced : remove_lock_of(lock, holder);
}

}  // namespace

long release_lock_file(int directory, uint64_t key, const std::string& holder) {
  return remove_lock_of({directory, view::temporary_name(key, 0).c_str()}, holder);
}

Task<StepResult> LockFile::wait_for(FunctionRef<long(At, std::string&)> attempt, Nanoseconds longest_hold) {
  const std::string lock_name{view::temporary_name(key_, 0).view()};
  const At lock = directory_.at(lock_name);
  std::string holder;
  for (Backoff backoff{5 * kMillisecond, kLongestPoll, longest_hold};;) {
    std::string found;
    long result =
        co_await loop_.call(holder_.empty() ? "look for a lock" : "lock", [&] { return attempt(lock, found); });
    if (result == 0) co_return StepResult{};
    if (std::exchange(holder, found) != found) backoff.restart_timeout();
    if (result == -EEXIST && backoff.has_timed_out())
      result = co_await loop_.call("break a lock", [&] { return break_lock(lock, holder); });
    if (result < 0 && result != -EEXIST) co_return StepResult{result, "make a lock file beside"};
    co_await loop_.sleep(backoff.next_pause());
  }
}

Task<StepResult> LockFile::take(bool is_repeat) {
  const auto make = [&](At lock, std::string& found) -> long {
    const long made = make_lock(lock, holder_, is_anonymous_);
    if (made == -EEXIST) read_holder(lock, found);
    return fence_of(found) == fence_of(holder_) ? 0 : made;
  };
  co_return co_await wait_for(make, is_repeat ? 100 * kMillisecond : kLongestHold);
}

Task<StepResult> LockFile::check_is_free() {
  const auto look = [](At lock, std::string& found) {
    const long result = look_for_lock(lock, found);
    return result == -EEXIST ? -EBUSY : result;
  };
  co_return co_await wait_for(look, kLongestHold);
}

// Whoever takes it next will find the caller's own lock.
Task<StepResult> LockFile::wait_for_turn_to_end() {
  std::optional<std::string> first;
  const auto look = [&](At lock, std::string& found) -> long {
    const long result = look_for_lock(lock, found);
    if (result == -EEXIST && !first) first = found;
    return result == -EEXIST && found != first ? 0 : result;
  };
  co_return co_await wait_for(look, kLongestHold);
}

Task<StepResult> LockFile::release() {
  const long removed = co_await loop_.call(
      "unlock", [&] { return release_lock_file(directory_.fd->get(), key_, is_anonymous_ ? "" : holder_); });
  co_return StepResult{removed, "remove a temporary file beside"};
}

Task<StepResult> with_lock_file(Loop& loop, const OpenDirectory& directory, uint64_t key, std::string temporary,
                                bool is_repeat, FunctionRef<Task<StepResult>()> rename) {
  LockFile lock{loop, directory, key, std::move(temporary)};
  StepResult step = co_await lock.take(is_repeat);
  if (step.failed()) co_return step;
  step = co_await rename();
  const StepResult released = co_await lock.release();
  co_return step.failed() ? step : released;
}

}  // namespace sea::mover
