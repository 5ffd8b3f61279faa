// Asks the base whether files are still as the table has them, before the job has to.
//
// It spends only what the job has earned, which is one request for each use of a copy.
#pragma once

#include <unordered_map>

#include "uring_flusher/space/evictor.h"

namespace sea::mover {

class Rechecker {
 public:
  Rechecker(Context& context, Evictor& evictor) : context_{context}, evictor_{evictor} {}

  // The job could change a file with several links through one outside the bases, unseen.
  enum class IfLinked : uint8_t { keep, forget };
  // Looks at a file now, and keeps all that stat says of it.
  Task<> look_at(Handle<Entry> entry, IfLinked if_linked = IfLinked::keep);
  // The file has been fetched or looked at before the job asked.
  void note_ahead(Handle<Entry> entry) { ahead_.add(entry); }
  // The job has opened this copy, and may keep it open.
  void note_opened(Handle<Local> copy);
  // The job has had to ask about this file, so it is probably about to ask about those that came after it before.
  void note_recheck(Handle<Entry> entry);

 private:
  struct Order {
    std::vector<Handle<Entry>> entries;
    std::unordered_map<uint32_t, size_t> places;

    void add(Handle<Entry> entry);
  };

  [[nodiscard]] bool is_expiring(Handle<Entry> entry) const;
  Task<> sweep(std::vector<Handle<Entry>> entries);
  Task<> watch_open_copies();
  Task<> watch(Handle<Local> copy);

  Context& context_;
  Evictor& evictor_;
  Order used_;
  Order ahead_;
  std::unordered_map<uint32_t, uint8_t> early_checks_;
  uint64_t checks_ = 0;
  bool is_sweeping_ = false;
  std::unordered_map<uint32_t, Handle<Local>> maybe_open_;
  bool is_watching_ = false;
};

}  // namespace sea::mover
