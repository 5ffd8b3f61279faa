// Room for the files that this process has open and is making larger.
#pragma once

#include "table/table.h"

namespace sea::view {

bool has_room_for(Table& table, int fd, int64_t bytes);
// Sees to it that the file on `fd` can grow by `bytes`, by making room or by moving it. False if it cannot.
bool make_room_for(Table& table, int fd, int64_t bytes, SpaceNeed need);

// This process has spread `bytes` over several descriptors, so a look at one says little. Now and then this measures
// all its open files, and has room made if they have outgrown a tier.
void note_scattered_writes(Table& table, int64_t bytes);

}  // namespace sea::view
