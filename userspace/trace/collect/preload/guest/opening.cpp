// The spellings of open, and how to learn whether one made its file.
#include "trace/collect/preload/guest/opening.h"

#include <unistd.h>

#include "trace/collect/preload/guest/descriptors.h"

namespace sea::trace::preload {
namespace {

bool is_exclusive(int flags) { return (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL); }
bool may_create(int flags) { return (flags & (O_CREAT | O_EXCL | O_PATH)) == O_CREAT; }

// `before` is the directory, for the spellings that take one.
template <Symbol Name, class... Before>
int open_by(At path, int flags, Word mode, Before... before) {
  const auto open = [&](bool exclusive) -> long {
    return call_next<Name>(before..., path.path, exclusive ? flags | O_EXCL : flags, mode);
  };
  return static_cast<int>(is_tracing() ? open_file(open, path, flags) : open(false));
}

}  // namespace

// Only O_EXCL tells for certain, and for a new file it takes no request more. If it fails, the job's own call decides.
long open_file(FunctionRef<long(bool exclusive)> open, At path, int flags) {
  // To a run, O_EXCL also says what to do about another node's file of that name.
  if (is_beside_run()) return open_as_given([&] { return open(false); }, path, flags);
  bool created = is_exclusive(flags);
  const Outcome outcome = timed([&] {
    if (!may_create(flags)) return open(false);
    const int saved = errno;
    const long fd = open(true);
    created = fd >= 0;
    if (created || errno == EINTR) return fd;
    errno = saved;
    return open(false);
  });
  note_open(outcome, path, flags, created);
  return outcome.result;
}

long open_as_given(Call open, At path, int flags) {
  const bool created = is_exclusive(flags) || (may_create(flags) && is_missing(path));
  const Outcome outcome = timed(open);
  note_open(outcome, path, flags, created);
  return outcome.result;
}

// Both architectures pass a variable argument as they would a fixed one.
SEA_WRAP(int, open, (const char* path, int flags, Word mode)) { return open_by<"open">(here(path), flags, mode); }
SEA_ALIAS(open64, open);
SEA_ALIAS(__open, open);
SEA_ALIAS(__open64, open);

SEA_WRAP(int, openat, (int dir, const char* path, int flags, Word mode)) {
  return open_by<"openat">({dir, path}, flags, mode, dir);
}
SEA_ALIAS(openat64, openat);

SEA_WRAP(int, __open_2, (const char* path, int flags)) { return open_by<"__open_2">(here(path), flags, {}); }
SEA_ALIAS(__open64_2, __open_2);

SEA_WRAP(int, __openat_2, (int dir, const char* path, int flags)) {
  return open_by<"__openat_2">({dir, path}, flags, {}, dir);
}
SEA_ALIAS(__openat64_2, __openat_2);

SEA_WRAP(int, creat, (const char* path, Word mode)) {
  return open_by<"open">(here(path), O_WRONLY | O_CREAT | O_TRUNC, mode);
}
SEA_ALIAS(creat64, creat);

}  // namespace sea::trace::preload
