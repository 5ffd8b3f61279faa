// Copies of other nodes' files in this node's tiers. The job opens them by their numbers.
#pragma once

#include <map>

#include "peers/protocol/message.h"
#include "support/fd.h"
#include "table/table.h"

namespace sea::peers {

class Copies {
 public:
  struct Copy {
    uint32_t number;
    uint8_t tier;
    FileStatus status;
    Fd file;  // until it is whole
    view::Identity real;
    Nanoseconds used_at = sys::now();
    bool is_reserved = false;
  };

  explicit Copies(view::Table& table) : table_{table} {}

  // Null unless there is a whole one, which then counts as used.
  Copy* find(const std::string& path);
  // Tells the job where the copy is.
  [[nodiscard]] view::PeerReply reply_with(const std::string& path) const {
    return {.copy = copies_.at(path).number, .tier = copies_.at(path).tier};
  }
  bool begin(const std::string& path, const FileStatus& status);
  bool write(const std::string& path, int64_t offset, std::string_view bytes);
  // Of one that has not been ended. False unless all of that is there.
  bool read(const std::string& path, int64_t offset, int64_t size, std::string& bytes) const;
  void end(const std::string& path, bool is_whole);
  // Those who have it open keep it.
  void drop(const std::string& path);
  // For one that passes to the job or the mover. The caller must remove what is at the path that this gives.
  view::TierPath release(const std::string& path);
  // Drops those that have not been used lately, while they take over a quarter of a tier or it is short of room.
  void tidy(int64_t room_wanted = 0);

 private:
  view::Table& table_;
  std::map<std::string, Copy> copies_;
  std::array<int64_t, view::kMaxTiers> bytes_{};
  uint32_t last_number_ = 0;
};

}  // namespace sea::peers
