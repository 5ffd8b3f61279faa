// When the programs and libraries that the job has made may run from their tiers, so that it need not wait for the
// base.
#pragma once

#include "view/resolve/location.h"

namespace sea::view {

bool runs_code_locally(const Table& table);
// A library must also be opened by a dynamic loader whose calls are trapped.
bool loads_libraries_locally(const Table& table);

// Given a local file.
bool may_run_from_tier(const Location& at);
// Has a file stay in its tier while it is in use, since a mapping cannot follow a move. False if it is leaving.
bool keep_for_mapping(Table& table, Handle<Local> local);

// open(2) for the dynamic loader. The loader keeps the path that it asked for, so no tier shows in $ORIGIN or dladdr.
long open_for_loader(Table& table, At path, int flags);

}  // namespace sea::view
