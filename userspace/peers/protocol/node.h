// One node's part in the protocol: what it does for its own job, and where other nodes' requests go.
#pragma once

#include "peers/protocol/holder.h"

namespace sea::peers {

class Node {
 public:
  Node(Scheduler& scheduler, Store& store, NodeId self, size_t nodes, unsigned patience,
       std::function<void(NodeId, const Message&)> send, std::function<void(NodeId)> on_dead);

  // Gives Outcome::own, untouched, absent, on_base, or file with its holder and ticket.
  Task<Message> look(std::string path);
  // These three take what look() gave, and give Outcome::again if it no longer holds.
  Task<Message> take(std::string path, Purpose purpose, Message seen);
  // Outcome::file: the store has a copy.
  Task<Message> fetch(std::string path, Message seen);
  Task<Message> remove(std::string path, Message seen);
  // Has the store show what all nodes have in a directory.
  Task<Message> list(std::string directory);
  Task<Message> flush_all(Extent extent);

  // The job has ended. If another node's has not, that one gets the scratch files.
  // False if some could not be passed on.
  Task<bool> hand_over_scratch();
  Task<> leave(bool is_saved);

  [[nodiscard]] Exchange& exchange() { return exchange_; }

  // Inputs have no part in who holds what.
  std::function<Task<Message>(Message)> serve_input;

 private:
  Task<Message> serve(Message request);
  Task<Message> dispatch(Message request);
  Task<Message> enter(std::string directory);
  Task<Message> ask_keeper(std::string directory, Message request);
  Task<Message> look_at_own(std::string path);
  Task<Message> ask_holder(std::string path, Message* last);
  Task<Message> describe_at(NodeId holder, std::string path, uint64_t ticket);
  void note_holder(const std::string& path, NodeId holder);
  Task<Message> take_from_holder(std::string path, Purpose purpose, uint64_t copied);
  Task<Message> accept(std::string path, Purpose purpose, Message grant);
  Task<Message> copy(std::string path, Message seen, uint8_t flags);
  Task<Message> copy_part(NodeId holder, Message request);
  Task<Message> list_once(std::string directory);
  Task<Message> list_at(NodeId holder, std::string directory, Listing* listing);
  Task<Message> adopt(std::string path);
  Task<Message> offer(NodeId node, std::string path);

  Store& store_;
  Exchange exchange_;
  Keeper keeper_;
  Holder holder_;
  PathLocks taking_;
  PathLocks copying_;
  PathLocks listing_;
  std::unordered_map<std::string, NodeId> last_holders_;
  std::unordered_map<std::string, Message>
      small_files_;  // that came with their descriptions, for an open that may follow
  Condition errands_ended_;
  size_t errands_ = 0;
  bool has_ended_ = false;
};

}  // namespace sea::peers
