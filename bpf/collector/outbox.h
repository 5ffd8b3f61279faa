// Records on their way to `sea trace`, which may be stuck for a while on a slow file system.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "bpf/shared.h"

namespace sea::collector {

class Outbox {
 public:
  explicit Outbox(int socket) : socket_{socket} {}

  // Drops the record, and counts it, if too much is waiting already.
  void add(std::string_view record);
  // These are never dropped.
  void say(RecordType type, std::string_view text = {});
  // Tells of any loss since it last did. `lost_elsewhere` is a total.
  void report_losses(uint64_t lost_elsewhere);

  [[nodiscard]] bool empty() const { return blocks_.empty(); }
  // Both return false if nobody is listening any more.
  bool send_what_fits();
  bool send_all();

 private:
  void append(std::string_view bytes);
  bool send(int flags);

  int socket_;
  std::deque<std::string> blocks_;
  size_t sent_ = 0;  // of the first block
  uint64_t dropped_ = 0;
  uint64_t reported_ = 0;
};

template <class Record>
std::string_view bytes_of(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

}  // namespace sea::collector
