// Steps that the directory walkers share.
#pragma once

#include <fcntl.h>

#include <string_view>

#include "intercept/libc/composite/owners.h"

namespace sea::preload::composite {

inline bool is_dot_or_dot_dot(std::string_view name) { return name == "." || name == ".."; }

inline int open_directory(int at, const char* path) { return ::openat(at, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC); }

inline Stream open_stream(int at, const char* path) {
  if (at == AT_FDCWD) return Stream{::opendir(path)};
  Descriptor directory{open_directory(at, path)};
  if (!directory) return nullptr;
  Stream stream{::fdopendir(directory.get())};
  if (stream) directory.disown();
  return stream;
}

}  // namespace sea::preload::composite
