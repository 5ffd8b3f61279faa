// Reads the job's change events (table/events.h), and tells the parts of the mover that follow them.
#pragma once

#include <vector>

#include "uring_flusher/common/context.h"

namespace sea::mover {

// Its functions are called under the lock.
class EventListener {
 public:
  EventListener() = default;
  EventListener(const EventListener&) = delete;
  EventListener& operator=(const EventListener&) = delete;
  virtual ~EventListener() = default;

  // The file or the name may be gone.
  virtual void file_changed(Transaction&, Handle<Local>) {}
  virtual void name_changed(Transaction&, Handle<Entry>) {}
  virtual void file_read(const view::Event&) {}
  // Some were missed, so what has gone may not have been reported. Everything that is left is about to be.
  virtual void events_lost() {}
  virtual void caught_up(Transaction&) {}
};

class EventReader {
 public:
  explicit EventReader(view::Table& table) : table_{table} {}

  void add(EventListener& listener) { listeners_.push_back(&listener); }
  // False if the job has done nothing since the last call. The second may let go of the lock for a while, and returns
  // with no event left unread.
  bool read();
  bool read(Transaction& tx);
  void read_everything();

 private:
  void dispatch(Transaction& tx, const view::Event& event);
  void tell(Transaction& tx, Handle<Local> local);
  void tell(Transaction& tx, Handle<Entry> entry);
  void tell_below(Transaction& tx, Handle<Entry> top);

  view::Table& table_;
  std::vector<EventListener*> listeners_;
};

}  // namespace sea::mover
