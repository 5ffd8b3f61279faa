// Visits every name in a part of the tree.
#pragma once

#include "table/tree.h"

namespace sea::view {

// Calls `visit` on `top` and all below it, or on every base if `top` is null. Children come first, and `visit` may free
// the entry that it is given. The walk commits after each, and lets go of the lock now and then. It still finds all
// that was there throughout, even if the job renames it meanwhile, but it may then come to an entry twice.
void walk(Transaction& tx, Handle<Entry> top, FunctionRef<void(Ref<Entry>)> visit);
// The same in one hold of the lock, for a change that others must not see half done.
void walk_atomically(Transaction& tx, Ref<Entry> top, FunctionRef<void(Ref<Entry>)> visit);

// Calls `visit` on each name that a directory keeps throughout, once, and perhaps on those that it gains or loses
// meanwhile. It too commits and lets go of the lock, and `visit` may free the entry.
void for_each_child(Transaction& tx, Handle<Entry> directory, FunctionRef<void(Ref<Entry>)> visit);

// For whoever goes from sibling to sibling, in one directory or in any if that is null, and lets go of the lock on the
// way. A process that dies with one only leaves later listings in another order.
class KeptOrder {
 public:
  KeptOrder(const Transaction& tx, Ref<Entry> directory);
  KeptOrder(const KeptOrder&) = delete;
  KeptOrder& operator=(const KeptOrder&) = delete;
  ~KeptOrder() { --keepers_; }

 private:
  std::atomic<uint32_t>& keepers_;
};
// Makes an entry the last of its directory, unless the order is being kept or the job may be in the middle of listing
// it.
void move_to_end(Transaction& tx, Ref<Entry> entry);

// Something has come to this name from another, and so perhaps behind the back of a walk.
void note_renamed(Transaction& tx, Ref<Entry> entry);

// False if a directory above `entry`, or `entry` itself, is being renamed or has been since `time`:
// then a path built at that time may have led somewhere else.
bool has_stayed_put(const Table& table, Ref<Entry> entry, Nanoseconds time);

}  // namespace sea::view
