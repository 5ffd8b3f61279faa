// Lets a step read each of its inputs from the base once. The first node to want a file reads it, and the others ask
// that node, or another that has a copy. If anything goes wrong, a node reads the file itself.
#pragma once

#include <unordered_map>

#include "peers/copies.h"
#include "peers/own_inputs.h"
#include "peers/protocol/exchange.h"

namespace sea::peers {

class Inputs {
 public:
  Inputs(view::Table& table, mover::Loop& loop, Exchange& exchange, Copies& copies)
      : table_{table}, loop_{loop}, exchange_{exchange}, copies_{copies}, own_{table, loop} {}

  // Gives a copy of this version of the file, which the caller must remove. Its number is 0 if there is none.
  // With `may_want_part`, there is one only if another node's job is reading all of the file.
  Task<view::PeerReply> fetch(std::string path, FileStatus status, bool may_want_part);
  // For Type::locate_input and read_input, whose data is the file's whole path.
  Task<Message> serve(Message request);
  // Comes before this node leaves. Those that are getting a large file from it are seldom far behind.
  Task<> finish_serving();

 private:
  // A copy that this node is getting, or that its mover has yet to take over. Others may be getting theirs from it.
  struct Arrival {
    std::string name;  // among the copies
    int64_t bytes = 0;
    bool is_over = false;
    bool was_refused = false;  // by its source, whose word then holds for those that ask this node too
  };

  NodeId source_for(const Message& request);
  Task<bool> receive(Message request, Arrival* arrival);
  Task<Message> receive_part(NodeId source, Message request);
  Task<> keep_for_others(Message request, std::string name);
  Task<Message> read(Message request);

  const view::Table& table_;
  mover::Loop& loop_;
  Exchange& exchange_;
  Copies& copies_;
  OwnInputs own_;
  // By the hash of a path and a version, and in the order in which they asked.
  std::unordered_map<uint64_t, std::vector<NodeId>> readers_;
  std::unordered_map<std::string, std::shared_ptr<Arrival>> arrivals_;
  uint64_t fetches_ = 0;
  Nanoseconds served_part_at_ = 0;
  size_t serving_ = 0;
};

}  // namespace sea::peers
