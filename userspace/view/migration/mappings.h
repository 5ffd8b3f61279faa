// Room for mapped files. A store to a mapping has no error to return, and a mapped file cannot move, so room is
// found before the mapping is made or grown.
#pragma once

#include "table/table.h"

namespace sea::view {

// Comes before mmap of the file on `fd`, from the offset `start` to `end`.
void prepare_mapping(Table& table, int fd, int64_t start, int64_t end, bool writable);
// Comes before ftruncate, which may put more of the file within reach of a mapping.
void prepare_resize(Table& table, int fd, int64_t size);
// Comes before an mremap that may change the address. Nothing may then be using the mapping, so the file can move
// from under it.
void prepare_remapping(Table& table, void* address, size_t old_size, size_t new_size);

}  // namespace sea::view
