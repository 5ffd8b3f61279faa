// What libc's stdio does out of any wrapper's reach.
#pragma once

#include <cstdio>

namespace sea::preload {

// The operations that make system calls, as they lie in glibc's tables.
struct StreamOperations {
  ssize_t (*read)(FILE*, void*, ssize_t) = nullptr;
  ssize_t (*write)(FILE*, const void*, ssize_t) = nullptr;
  off64_t (*seek)(FILE*, off64_t, int) = nullptr;
  int (*close)(FILE*) = nullptr;  // may be left null, to keep what is there
};

// First stores what they replace in `beneath`: libc's own, or those of Sea's other library.
// False, with nothing changed, for a libc that is laid out otherwise.
bool replace_stream_operations(const StreamOperations& ours, StreamOperations& beneath);

// The flags with which fopen opens a file. Negative for a mode that it refuses.
int flags_for_mode(const char* mode);

}  // namespace sea::preload
