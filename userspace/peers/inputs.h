// Lets a step read each of its inputs from the base once. The first node to want a file reads it, and the others ask
// that node, or another that has a copy. If anything goes wrong, a node reads the file itself.
#pragma once

#include <unordered_map>

#include "peers/copies.h"
#include "peers/protocol/exchange.h"
#include "uring_flusher/io/loop.h"

namespace sea::peers {

class Inputs {
 public:
  Inputs(view::Table& table, mover::Loop& loop, Exchange& exchange) : table_{table}, loop_{loop}, exchange_{exchange} {}

  // Gives a copy of this version of the file, which the caller must remove. Its number is 0 if there is none.
  Task<view::PeerReply> fetch(Copies& copies, std::string path, FileStatus status);
  // For Type::locate_input and read_input, whose data is the file's whole path.
  Task<Message> serve(Message request);

 private:
  // This node's read-cache file of the version that a request names.
  struct Cached {
    view::Handle<view::Local> file;
    uint8_t tier = 0;
    bool is_coming = false;  // the mover is fetching some version
  };

  [[nodiscard]] Cached find_cached(const Message& request) const;
  // These give the part at the request's offset, or Outcome::refused.
  Task<Message> read(Message request);
  [[nodiscard]] Message read_cached(const Message& request) const;
  [[nodiscard]] Message read_base(const Message& request) const;

  view::Table& table_;
  mover::Loop& loop_;
  Exchange& exchange_;
  std::unordered_map<uint64_t, NodeId> first_readers_;  // by the hash of the path
  uint64_t fetches_ = 0;
  Nanoseconds started_at_ = sys::file_time();
};

}  // namespace sea::peers
