#include "table/events.h"

namespace sea::view {
namespace {

void add_event(Transaction& tx, const Event& event) {
  Header& header = tx.table().header();
  State& state = tx.edit_state();
  const uint32_t waiting = state.events_written - state.events_read;
  if (waiting < header.events.size()) {
    header.events[state.events_written++ % header.events.size()] = event;
  } else {
    state.events_lost = true;
  }
  if (header.mover_wants_events.exchange(0) != 0 || waiting == header.events.size() / 2) tx.ring_later();
}

}  // namespace

void post_event(Transaction& tx, Ref<Local> local) {
  if (tx[local].has_event || tx[local].source.is_cache()) return;
  tx.edit(local).has_event = true;
  add_event(tx, {.local = tx.table().handle(local)});
}

void post_event(Transaction& tx, Ref<Entry> entry) { add_event(tx, {.entry = tx.table().handle(entry)}); }

void post_read_event(Transaction& tx, Ref<Entry> entry, Ref<Local> cache_file, Event::About about) {
  add_event(tx, {tx.table().handle(cache_file), tx.table().handle(entry), about});
  // What the mover fetches next depends on it.
  if (!cache_file) tx.ring_later();
}

void post_hint(Transaction& tx, Ref<Entry> entry, Event::About about, int64_t size) {
  // A ring that overflows costs a walk of the whole table, which no hint is worth.
  const State& state = tx.table().state();
  if (state.events_written - state.events_read >= tx.table().header().events.size() * 3 / 4) return;
  add_event(tx, {.entry = tx.table().handle(entry), .about = about, .size = size});
  tx.ring_later();
}

void post_input_event(Transaction& tx, Handle<Entry> entry, int64_t size) {
  add_event(tx, {.entry = entry, .about = Event::input, .size = size});
}

void unlink_later(Transaction& tx, const TierFile& file) {
  if (!tx.unlink_later(file)) add_event(tx, {file.local, {}, Event::unlink, file.tier, file.kind, file.has_original});
}

}  // namespace sea::view
