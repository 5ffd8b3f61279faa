// Change events, which tell the mover where to look. They may be lost, and then it looks everywhere.
#pragma once

#include "table/transaction.h"

namespace sea::view {

void post_event(Transaction& tx, Ref<Local> local);
void post_event(Transaction& tx, Ref<Entry> entry);
void post_read_event(Transaction& tx, Ref<Entry> entry, Ref<Local> cache_file = {}, Event::About about = Event::read);
void post_hint(Transaction& tx, Ref<Entry> entry, Event::About about, int64_t size = 0);
void post_input_event(Transaction& tx, Handle<Entry> entry, int64_t size);
// Has a file removed from its tier once the lock is free: by this thread, or by the mover if there are many.
void unlink_later(Transaction& tx, const TierFile& file);

}  // namespace sea::view
