#include "uring_flusher/flush/lock_file.h"

#include "table/temporary_names.h"

namespace sea::mover {
namespace {

// Blocks, as do those that use it. `holder` is empty if the lock is free, or names nobody.
long read_holder(At lock, std::string& holder) {
  NameText target;
  const long size = sys::readlink(lock.dir, lock.path, target.data(), NameText::capacity() - 1);
  target.resize(std::max(size, 0L));
  const bool is_plain = view::is_temporary_name(target.view()) && target.view().find('/') == std::string_view::npos;
  holder = is_plain ? target.view() : std::string_view{};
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

long unless_missing(long result) { return result == -ENOENT ? 0 : result; }

long remove_lock_of(At lock, const std::string& holder) {
  std::string found;
  if (const long error = read_holder(lock, found)) return error;
  return found == holder ? unless_missing(sys::unlink(lock.dir, lock.path)) : 0;
}

long break_lock(At lock, const std::string& holder) {
  const long fenced = holder.empty() ? 0 : unless_missing(sys::unlink(lock.dir, holder.c_str()));
  return fenced < 0 ? fenced : remove_lock_of(lock, holder);
}

}  // namespace

long release_lock_file(int directory, uint64_t key, const std::string& holder) {
  return remove_lock_of({directory, view::temporary_name(key, 0).c_str()}, holder);
}

Task<StepResult> with_lock_file(Loop& loop, const OpenDirectory& directory, std::string name, std::string temporary,
                                bool is_repeat, FunctionRef<Task<StepResult>()> rename) {
  // It is held for two round trips, so one holder that keeps it this long has most likely died.
  const Nanoseconds longest_hold = is_repeat ? 100 * kMillisecond : 5 * kSecond;
  const std::string lock_name{view::temporary_name(lock_key(name), 0).view()};
  const At lock = directory.at(lock_name);
  std::string holder;
  bool is_anonymous = false;
  for (Backoff backoff{5 * kMillisecond, 20 * kMillisecond, longest_hold};;) {
    std::string found;
    long result = co_await loop.call("lock", [&] {
      const long made = make_lock(lock, temporary, is_anonymous);
      if (made == -EEXIST) read_holder(lock, found);
      return made;
    });
    if (result == 0 || found == temporary) break;
    if (std::exchange(holder, found) != found) backoff.restart_timeout();
    if (result == -EEXIST && backoff.has_timed_out())
      result = co_await loop.call("break a lock", [&] { return break_lock(lock, holder); });
    if (result < 0 && result != -EEXIST) co_return StepResult{result, "make a lock file beside"};
    co_await loop.sleep(backoff.next_pause());
  }
  StepResult step = co_await rename();
  const long removed =
      co_await loop.call("unlock", [&] { return remove_lock_of(lock, is_anonymous ? "" : temporary); });
  if (!step.failed()) step = {removed, "remove a temporary file beside"};
  co_return step;
}

}  // namespace sea::mover
