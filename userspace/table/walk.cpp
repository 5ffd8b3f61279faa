#include "table/walk.h"

#include <utility>
#include "table/areas.h"

namespace sea::view {
namespace {

class Walk {
 public:
  Walk(Transaction& tx, FunctionRef<void(Ref<Entry>)> visit, uint64_t yielding_steps)
      : tx_{tx}, table_{tx.table()}, visit_{visit}, yielding_steps_{yielding_steps} {}

  void below(Handle<Entry> top) {
    for (size_t base = 0; !top && base < roots_of(table_).size(); ++base) below(table_.settings().bases[base].root);
    if (!table_.alive(top)) return;
    for (Ref<Entry> at = deepest_first(top.ref); at != top.ref;) {
      const Entry& entry = table_[at];
      const Ref<Entry> following = entry.next_sibling ? deepest_first(entry.next_sibling) : entry.parent;
      visit_(at);
      at = following;
      if (keeps_place(at)) continue;
      if (!table_.alive(top)) return;
      at = deepest_first(top.ref);
    }
    visit_(top.ref);
    if (yielding_steps_ > 0) keeps_place({});
  }

 private:
  [[nodiscard]] Ref<Entry> deepest_first(Ref<Entry> entry) const {
    while (const Ref<Entry> child = directory_of(table_, entry).first_child) entry = child;
    return entry;
  }

  // Commits and yields. False if the walk cannot go on from `next`, since that has been freed or renamed.
  bool keeps_place(Ref<Entry> next) {
    if (yielding_steps_ == 0) return tx_.commit(), true;
    --yielding_steps_;
    const Entry& entry = table_[next];
    const std::array<uint32_t, 3> place{entry.serial, entry.parent.cell, entry.position};
    const Nanoseconds locked_at = tx_.now();
    if (!tx_.yield()) return true;
    bool is_same = place == std::array{entry.serial, entry.parent.cell, entry.position};
    for (Ref<Entry> above = next; is_same && above; above = table_[above].parent)
      is_same = directory_of(table_, above).moved_at < locked_at;
    return is_same;
  }

  Transaction& tx_;
  const Table& table_;
  FunctionRef<void(Ref<Entry>)> visit_;
  uint64_t yielding_steps_;
};

std::atomic<uint32_t>& keepers_in(const Table& table, Ref<Entry> directory) {
  auto& keepers = table.header().keepers_of_order;
  return keepers[directory ? 1 + table[directory].serial % (keepers.size() - 1) : 0];
}

}  // namespace

KeptOrder::KeptOrder(const Transaction& tx, Ref<Entry> directory) : keepers_{keepers_in(tx.table(), directory)} {
  ++keepers_;
}

void walk(Transaction& tx, Handle<Entry> top, FunctionRef<void(Ref<Entry>)> visit) {
  const Table& table = tx.table();
  const KeptOrder order{tx, {}};
  const auto& renamed = table.header().renamed;
  // A job could rename for ever, so in the end the walk keeps the lock.
  Walk walk{tx, visit, 4 * uint64_t{table.state().entries} + renamed.size()};
  uint32_t seen = table.state().renames;
  walk.below(top);
  while (seen != table.state().renames) {
    if (table.state().renames - seen > renamed.size()) {
      seen = table.state().renames;
      walk.below(top);
    } else if (const Handle<Entry> entry = renamed[seen++ % renamed.size()];
               table.alive(entry) && (!top || is_ancestor_or_self(table, top.ref, entry.ref))) {
      walk.below(entry);
    }
  }
}

void walk_atomically(Transaction& tx, Ref<Entry> top, FunctionRef<void(Ref<Entry>)> visit) {
  if (top) Walk{tx, visit, 0}.below(tx.table().handle(top));
}

void for_each_child(Transaction& tx, Handle<Entry> directory, FunctionRef<void(Ref<Entry>)> visit) {
  const Table& table = tx.table();
  const KeptOrder order{tx, directory.ref};
  const uint32_t last = directory_of(table, directory.ref).last_position;
  Ref<Entry> next = table.alive(directory) ? directory_of(table, directory.ref).first_child : Ref<Entry>{};
  while (next && tx[next].position <= last) {
    visit(std::exchange(next, tx[next].next_sibling));
    const uint32_t position = tx[next].position;
    if (!next || !tx.yield()) continue;
    if (!table.alive(directory)) return;
    if (tx[next].serial != 0 && tx[next].parent == directory.ref && tx[next].position == position) continue;
    next = directory_of(table, directory.ref).first_child;
    while (next && tx[next].position < position) next = tx[next].next_sibling;
  }
}

void move_to_end(Transaction& tx, Ref<Entry> ref) {
  const Entry entry = tx[ref];
  const Table& table = tx.table();
  if (!entry.next_sibling || directory_of(table, entry.parent).job_listed || keepers_in(table, {}) != 0 ||
      keepers_in(table, entry.parent) != 0)
    return;
  unlink_from_siblings(tx, ref);
  append_to_siblings(tx, ref);
}

void note_renamed(Transaction& tx, Ref<Entry> entry) {
  auto& renamed = tx.table().header().renamed;
  renamed[tx.edit_state().renames++ % renamed.size()] = tx.table().handle(entry);
}

bool has_stayed_put(const Table& table, Ref<Entry> entry, Nanoseconds time) {
  for (int step = 0; entry && step < kLongestChain; ++step, entry = table[entry].parent) {
    if (table[entry].lock.is_held_by_job() || directory_of(table, entry).moved_at >= time) return false;
  }
  return true;
}

}  // namespace sea::view
