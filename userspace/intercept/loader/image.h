// Maps a program into this process, as execve would.
#pragma once

#include <elf.h>

#include <optional>

#include "support/path.h"

namespace sea::loader {

struct Image {
  uintptr_t bias = 0;  // what was added to the file's addresses
  uintptr_t entry = 0;
  uintptr_t segments = 0;
  size_t segment_count = 0;
  const char* interpreter = nullptr;
  bool runs_code_on_stack = false;
};

// Nothing if the file is not one that this understands, or its addresses are taken.
std::optional<Image> map_image(int fd, uintptr_t page);

}  // namespace sea::loader
