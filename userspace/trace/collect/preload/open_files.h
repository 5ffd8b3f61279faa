// The files whose sums are in the channel.
#pragma once

#include <set>
#include <unordered_map>

#include "trace/collect/collector.h"
#include "trace/collect/preload/channel.h"

namespace sea::trace::preload {

// To close a file is to give its Use, if it had any, and to free its slot.
class OpenFiles {
 public:
  explicit OpenFiles(Channel& channel) : channel_{channel} {}

  void open(const Message& message, const Texts& paths, Sink sink);
  void grow(const Message& message, Sink sink);
  void close(Ticket ticket, Sink sink);
  void close_all_of(uint32_t process, Sink sink);

 private:
  struct Holding {
    uint32_t process;
    Inode inode;
  };

  // Empty if it is not known.
  std::string path_in(const Message& message, std::string_view given);
  [[nodiscard]] bool is_held(Ticket ticket) const;
  void close_place(uint32_t place, Sink sink);

  Channel& channel_;
  std::unordered_map<uint32_t, Holding> by_place_;
  std::array<std::unordered_map<uint64_t, std::string>, 2> paths_;  // by key: the newer ones, and the older
  // The last number of each is a place.
  std::set<std::pair<uint32_t, uint32_t>> by_process_;
  std::set<std::tuple<uint64_t, uint64_t, uint32_t>> by_inode_;
};

}  // namespace sea::trace::preload
