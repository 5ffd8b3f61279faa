// How the job asks the mover for things, and which thread is the mover.
#pragma once

#include "table/table.h"

namespace sea::view {

// Makes the calling thread the run's mover, unless there is one. It stays so until it resigns or dies.
bool become_mover(Table& table);
void resign_as_mover(Table& table);
bool mover_is_alive(Table& table);
// False if the run has no mover and none can be started.
bool ensure_mover(Table& table);

// Has the mover do something, and waits for its reply. Starts a mover if the supervisor has died.
Reply send_request(Table& table, const Request& request, std::string_view note = {});
// The same, giving 0 or a negative error number.
inline int ask(Table& table, RequestType type, Handle<Entry> subject = {}) {
  return send_request(table, {type, subject}).error;
}
inline Reply flush_and_evict(Table& table, Handle<Entry> subject) {
  return send_request(table, {RequestType::flush_and_evict, subject});
}

}  // namespace sea::view
