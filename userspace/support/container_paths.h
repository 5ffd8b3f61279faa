// Where a container sees Sea's own files. No bind of the user's hides them there, and nor does a /dev of its own.
#pragma once

#include "support/path.h"

namespace sea {

// A run's directory is below this, by its whole path on the node.
inline constexpr std::string_view kContainerPrefix = "/.sea";
inline constexpr std::string_view kContainerLibrary = "/.sea/libsea.so";
inline constexpr std::string_view kContainerLoader = "/.sea/sea-loader";

// For a path that the kernel gave, and so is as its process reached the file.
inline std::string_view path_on_node(std::string_view path) {
  return is_within(path, kContainerPrefix) ? after(path, kContainerPrefix.size()) : path;
}

}  // namespace sea
