// Halves NumPy's float32 files, as NumPy's own astype("float16") would.
#pragma once

#include "uring_flusher/io/copier.h"

namespace sea::mover {

// To the nearest, and of two that are as near, to the even one.
uint16_t half_from(uint32_t single);

struct NarrowedArray {
  std::string objection;  // why it must stay as it is, ready to show; if there is none the rest is set
  std::string header;     // for float16, and as long as the one that the file has
  bool swapped = false;   // its bytes are not in this machine's order
  off_t count = 0;
  double largest_error = 0;

  // Blocks, and reads the whole file.
  static NarrowedArray of(int fd, off_t size);
  [[nodiscard]] off_t size() const { return static_cast<off_t>(header.size()) + 2 * count; }
};

// Is superseded once `wanted` says no.
Task<StepResult> write_narrowed(Loop& loop, const NarrowedArray& array, int from, int to, FunctionRef<bool()> wanted);

}  // namespace sea::mover
