// Looks at, and fills, the node's page cache for a file on the base. Each of these may block.
#pragma once

#include <sys/types.h>

#include <vector>

namespace sea::mover {

// For each page from `start`, which is where one starts, whether it is cached. Empty if that cannot be told. Linux
// says that all are if this user neither owns the file nor may write it.
std::vector<bool> cached_pages(int fd, off_t start, off_t end);
// Whether Linux tells this user the truth of that.
bool shows_cached_pages(int fd);
// Whether little of the file, or of the end of a huge one, is cached. False if that cannot be told.
bool is_known_uncached(int fd, off_t size);

// Asks for all of this stretch at once, and does not wait for it. Nobody may be reading `fd` in order, since a busy
// FUSE mount would then take this for the kernel's own read-ahead, and drop it.
void request_pages(int fd, off_t start, off_t end);

}  // namespace sea::mover
