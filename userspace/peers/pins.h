// Keeps a name on this node until the job's call that took it is over, or for a moment. Otherwise nodes could take it
// from each other for ever.
#pragma once

#include <string>

#include "table/table.h"
#include "uring_flusher/io/loop.h"

namespace sea::peers {

class Pins {
 public:
  Pins(view::Table& table, mover::Loop& loop) : table_{table}, loop_{loop} {}

  // Gives the number that the job clears.
  uint32_t add(const std::string& path);
  // Until nothing at or below the path is pinned.
  Task<> wait_for_job(std::string path);

 private:
  struct Pin {
    std::string path;
    Nanoseconds until = 0;
  };

  view::Table& table_;
  mover::Loop& loop_;
  std::array<Pin, view::PeerChannel::kPins> pins_;
  uint32_t last_pin_ = 0;
};

}  // namespace sea::peers
