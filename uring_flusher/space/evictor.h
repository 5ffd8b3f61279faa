// Drops local copies that the base has.
#pragma once

#include "uring_flusher/common/context.h"

namespace sea::mover {

// Evicts each of these that is saved under all its names and that nobody has open, for even a reader may
// hold a lock that others must see. Returns those that are still there.
std::vector<Handle<Local>> evict(Context& context, const std::vector<Handle<Local>>& locals);

// Whether the base has a local file as it is, under every name. Needs the lock.
bool is_on_base(const view::Table& table, Ref<Local> local);
// Leaves all its names to the base's copy.
void drop_local(Transaction& tx, Ref<Local> local, bool job_has_it_open);

}  // namespace sea::mover
