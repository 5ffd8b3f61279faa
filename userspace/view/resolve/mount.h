// A mount directory: a second name for the first base, and the one that the job is told. The kernel knows nothing of
// it, so a path that goes to the kernel or the loader as it is must first be turned back.
#pragma once

#include "view/resolve/location.h"

namespace sea::view {

inline bool has_mount(const Table& table) { return table.settings().mount.size != 0; }

// Gives a canonical path in the base the name that the job knows. False, with `path` unchanged, for any other.
bool show_in_mount(const Table& table, PathText& path);

// A path that leads the kernel to the place on the base that the job means. It is large, and differs from the job's
// only through a mount directory or a link in /proc.
class KernelPath {
 public:
  KernelPath(Table& table, const char* path, Follow follow = Follow::yes);

  [[nodiscard]] bool differs() const { return text_.size() > 0; }
  [[nodiscard]] const char* c_str() const { return differs() ? text_.c_str() : given_; }

 private:
  const char* given_;
  PathText text_;  // not pooled: after vfork, a buffer held across exec would never be given back
};

}  // namespace sea::view
