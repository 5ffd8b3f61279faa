// Pairs replies with requests, and decides when a node is dead.
//
// The network drops what was under way when a connection broke. So a request is repeated until its reply comes, and is
// carried out only once.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "peers/protocol/message.h"
#include "peers/protocol/waiting.h"

namespace sea::peers {

class Exchange {
 public:
  enum class Standing : uint8_t { working, left, dead };
  struct Hooks {
    std::function<void(NodeId, const Message&)> send;  // which may lose, delay or repeat it
    std::function<Task<Message>(Message)> serve;
    std::function<void(NodeId)> on_dead;  // for each call that the job needs, and that fails for that reason
  };

  // A node that has been asked something is dead once it has been silent for `patience` ticks.
  Exchange(Scheduler& scheduler, NodeId self, size_t nodes, unsigned patience, Hooks hooks)
      : scheduler_{scheduler}, self_{self}, patience_{patience}, hooks_{std::move(hooks)}, peers_(nodes) {}

  // Gives Outcome::left if the node has, and EIO if it is dead.
  Task<Message> call(NodeId node, Message request);
  // Gives the first failure, or else the flags of all. A node that has left is none.
  Task<Message> call_each(std::vector<NodeId> nodes, Message request);
  // Tells all the others that this node is about to end, and whether the base has its files.
  Task<> leave(bool is_saved);

  void receive(Message message);
  // Silence is counted in ticks, so that a job which is suspended as a whole finds nobody dead.
  void tick();

  [[nodiscard]] NodeId self() const { return self_; }
  [[nodiscard]] size_t size() const { return peers_.size(); }
  [[nodiscard]] std::vector<NodeId> others() const;
  [[nodiscard]] std::vector<NodeId> everyone() const;
  [[nodiscard]] Standing standing(NodeId node) const { return peers_[node].standing; }
  [[nodiscard]] uint64_t messages_sent() const { return messages_sent_; }

 private:
  struct Call {
    const Message* request;
    std::coroutine_handle<> waiter;
    std::optional<Message> reply;
    unsigned age = 0;
  };
  struct Peer {
    Standing standing = Standing::working;
    bool has_ended = false;  // it has said so itself
    unsigned silence = 0;
    std::map<uint64_t, Call*> calls;
    uint64_t oldest_id = 0;
    std::map<uint64_t, std::optional<Message>> replies;  // to its requests; none while one is being served
  };
  struct Answered : std::suspend_always {
    Call* call;
    void await_suspend(std::coroutine_handle<> waiter) const { call->waiter = waiter; }
  };

  void send(NodeId node, Message message);
  void end_call(Peer& peer, uint64_t id, Message reply);
  void end_calls(Peer& peer, const std::function<bool(const Call&)>& is_ended, const Message& reply);
  Task<> answer(Message request);
  Task<Message> let_leave(Message notice);

  Scheduler& scheduler_;
  NodeId self_;
  unsigned patience_;
  Hooks hooks_;
  std::vector<Peer> peers_;
  Condition call_ended_{scheduler_};
  uint64_t last_id_ = 0;
  uint64_t messages_sent_ = 0;
};

}  // namespace sea::peers
