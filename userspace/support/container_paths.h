// Where a container sees Sea's own files. No bind of the user's hides them there, and nor does a /dev of its own.
#pragma once

#include "support/path.h"

namespace sea {

// A run's directory is below this, by its whole path on the node.
inline constexpr std::string_view kContainerPrefix = "/.sea";
// ... and again below this, for files that the job opens by a read-only bind.
inline constexpr std::string_view kReadOnlyPrefix = "/.sea/read-only";
inline constexpr std::string_view kContainerLibrary = "/.sea/libsea.so";
inline constexpr std::string_view kContainerLoader = "/.sea/sea-loader";

// For a path that the kernel gave, and so is as its process reached the file.
inline std::string_view path_on_node(std::string_view path) {
  if (!is_within(path, kContainerPrefix)) return path;
  return after(path, (is_within(path, kReadOnlyPrefix) ? kReadOnlyPrefix : kContainerPrefix).size());
}

}  // namespace sea
