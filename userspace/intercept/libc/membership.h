// This process's place in a run, and the shape that all wrappers share.
#pragma once

#include "intercept/common/next.h"
#include "intercept/common/symbols.h"
#include "intercept/common/words.h"
#include "view/resolve/mount.h"

namespace sea::preload {

// The run's table, or null if this process is not in one.
view::Table* current_run();
// From here on this process works on the base alone, and the run writes through for as long as it lives.
void leave_run(std::string_view reason);

// A result that means "pass the call on as it was made".
inline constexpr long kNotOurs = -6000;

// Finishes a wrapper: gives libc's form of `result`, or calls the next definition with `args`.
template <Symbol Name, class Result = int, class... Args>
Result or_next(long result, Args... args) {
  if (result != kNotOurs) return static_cast<Result>(answer(result));
  auto* const function = next<Name, Result(Args...)>();
  return function != nullptr ? function(args...) : static_cast<Result>(answer(-ENOSYS));
}

// Resolves a path. A managed one goes to `managed`. One that leaves the view by a way that the kernel cannot
// see goes, rewritten, to `outside`. Any other gives kNotOurs.
long route(At path, view::Follow follow, FunctionRef<long(view::Location&)> managed, FunctionRef<long(At)> outside);

inline bool has_mount() { return in_run() && view::has_mount(*current_run()); }
// Calls the next definition with a path that it can hand to the kernel. Only if has_mount().
template <Symbol Name, class Result, class... Args>
[[gnu::noinline]] Result next_on_base(const char* path, Args... args) {
  return next<Name, Result(const char*, Args...)>()(view::KernelPath{*current_run(), path}.c_str(), args...);
}

inline view::Follow follow_for(int at_flags) {
  return (at_flags & AT_SYMLINK_NOFOLLOW) != 0 ? view::Follow::no : view::Follow::yes;
}
// Whether an *at call is about the descriptor itself.
inline bool names_descriptor(At path, int at_flags) {
  return (at_flags & AT_EMPTY_PATH) != 0 && (path.path == nullptr || path.path[0] == '\0');
}

}  // namespace sea::preload
