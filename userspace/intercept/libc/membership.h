// This process's place in a run, and the shape that all wrappers share.
#pragma once

#include <optional>

#include "intercept/common/next.h"
#include "intercept/common/symbols.h"
#include "intercept/common/words.h"
#include "view/resolve/mount.h"

namespace sea::preload {

// The run's table, or null if this process is not in one.
view::Table* current_run();
// Unlike in_run(), does nothing to find out.
bool has_joined();
// From here on this process works on the base alone, and the run writes through for as long as it lives.
void leave_run(std::string_view reason);
// Leaves the run, and gives back what the table took, if that is much of an address space of this many bytes.
void fit_address_space(uint64_t limit);

// Finishes a wrapper: gives libc's form of `result`, or calls the next definition with `args`.
template <Symbol Name, class Result = int, class... Args>
Result or_next(Handled result, Args... args) {
  return result ? static_cast<Result>(answer(*result)) : call_next<Name, Result>(args...);
}

// Resolves a path. A managed one goes to `managed`. One that leaves the view by a way that the kernel cannot
// see goes, rewritten, to `outside`. Any other is not handled.
template <class Managed, class Outside>
[[gnu::always_inline]] inline Handled route(At path, view::Follow follow, const Managed& managed,
                                            const Outside& outside) {
  view::Table* run = current_run();
  if (run == nullptr) return std::nullopt;
  note_clock_use();
  if (view::is_known_outside(*run, path.path, follow)) return std::nullopt;
  bool passed_on = false;
  const long result = view::with_location(*run, path, follow, [&](view::Location& at) -> view::Result {
    if (at.managed) return managed(at);
    const Handled handled = at.kernel_agrees ? std::nullopt : Handled{outside(at.for_kernel())};
    passed_on = !handled;
    return handled ? *handled : 0;
  });
  return passed_on ? std::nullopt : Handled{result};
}

inline bool has_mount() { return in_run() && view::has_mount(*current_run()); }
// Whether the kernel may have to be given another path, even once the base has the file. A link in /proc that belongs
// to another process can lead to a placeholder.
inline bool needs_kernel_path(const char* path) {
  return path != nullptr && in_run() &&
         (has_mount() || std::strncmp(path, "/proc/", 6) == 0 || std::strncmp(path, "/dev/fd/", 8) == 0);
}
// Calls the next definition with a path that it can hand to the kernel. Only if needs_kernel_path().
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
