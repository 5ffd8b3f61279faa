#pragma once

#include "uring_flusher/common/event_reader.h"
#include "uring_flusher/common/lookups.h"
#include "uring_flusher/prefetch/inputs.h"

namespace sea::mover {

// Follows what the job reads of the base's files.
class ReadLog final : EventListener {
 public:
  ReadLog(const view::Table& table, EventReader& events) : table_{table} { events.add(*this); }

  // The job's first opens of the base's files and of their cache files, since the last call.
  std::vector<view::Event> take_reads() { return std::exchange(reads_, {}); }
  [[nodiscard]] const Inputs& inputs() const { return inputs_; }

 private:
  void file_read(const view::Event& event) override {
    if (event.about == view::Event::read) return reads_.push_back(event);
    ++inputs_.files;
    inputs_.bytes += event.size;
    if (table_.alive(event.entry) && inputs_.first.size() < Inputs::kMostNamed)
      inputs_.first.emplace_back(relative_path(table_, event.entry.ref), event.size);
  }

  const view::Table& table_;
  std::vector<view::Event> reads_;
  Inputs inputs_;
};

}  // namespace sea::mover
