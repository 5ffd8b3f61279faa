#include "uring_flusher/common/event_reader.h"

#include <unordered_set>

namespace sea::mover {

bool EventReader::read() {
  Transaction tx{table_};
  return read(tx);
}

bool EventReader::read(Transaction& tx) {
  const view::State& state = table_.state();
  const auto& events = table_.header().events;
  size_t count = 0;
  for (; state.events_read != state.events_written || state.events_lost; ++count) {
    if (state.events_read != state.events_written) {
      dispatch(tx, view::Event{events[tx.edit_state().events_read++ % events.size()]});
    } else {
      tx.edit_state().events_lost = false;
      for (EventListener* listener : listeners_) listener->events_lost();
      tell_below(tx, {});
    }
    // A job with many processes could post events for ever, so in the end this keeps the lock.
    count < 2 * events.size() ? static_cast<void>(tx.yield()) : tx.commit();
  }
  if (count == 0) return false;
  for (EventListener* listener : listeners_) listener->caught_up(tx);
  return true;
}

void EventReader::read_everything() {
  Transaction tx{table_};
  tx.edit_state().events_lost = true;
  read(tx);
}

void EventReader::dispatch(Transaction& tx, const view::Event& event) {
  if (event.about == view::Event::unlink)
    return view::unlink_later(tx, {event.local, event.tier, event.kind, event.has_original});
  if (event.about != view::Event::change) {
    for (EventListener* listener : listeners_) listener->file_read(event);
  } else if (event.local) {
    tell(tx, event.local);
  } else {
    tell(tx, event.entry);
    // Only a rename changes what is below an entry, and then only as the rules see it.
    if (table_.settings().rules.size != 0 && !tx[event.entry.ref].state.is_tombstone()) tell_below(tx, event.entry);
  }
}

void EventReader::tell(Transaction& tx, Handle<Local> local) {
  if (table_.alive(local) && tx[local.ref].has_event) tx.edit(local.ref).has_event = false;
  for (EventListener* listener : listeners_) listener->file_changed(tx, local);
}

void EventReader::tell(Transaction& tx, Handle<Entry> entry) {
  for (EventListener* listener : listeners_) listener->name_changed(tx, entry);
}

void EventReader::tell_below(Transaction& tx, Handle<Entry> top) {
  std::unordered_set<uint32_t> linked;  // a listener looks at all of a file's names each time that it is told
  view::walk(tx, top, [&](Ref<Entry> entry) {
    const Local& local = tx[tx[entry].local];
    if (tx[entry].local && (local.links == 1 || local.has_event || linked.insert(local.serial).second))
      tell(tx, table_.handle(tx[entry].local));
    if (tx[entry].state.is_tombstone() || tx[entry].use.is_unsynced()) tell(tx, table_.handle(entry));
  });
}

}  // namespace sea::mover
