#include "peers/protocol/exchange.h"

#include <algorithm>
#include <cerrno>

namespace sea::peers {
namespace {

constexpr unsigned kTicksBetweenRepeats = 2;
// A node that ends does not wait long for one that may have ended too.
constexpr unsigned kTicksForFarewell = 12;

}  // namespace

void Exchange::send(NodeId node, Message message) {
  const auto& calls = peers_[node].calls;
  message.from = self_;
  message.oldest_id = calls.empty() ? last_id_ + 1 : calls.begin()->first;
  ++messages_sent_;
  hooks_.send(node, message);
}

Task<Message> Exchange::call(NodeId node, Message request) {
  Peer& peer = peers_[node];
  Call call{&request};
  const bool is_notice = request.type == Type::leave;
  // The base has an input too, so the job loses nothing if that node is dead.
  const bool is_dispensable = is_notice || request.is_for_input();
  if (peer.standing == Standing::left && !is_notice) co_return reply_with(Outcome::left);
  if (node == self_) {
    request.from = self_;
    call.reply = co_await hooks_.serve(std::move(request));
  } else if (peer.standing != Standing::dead) {
    request.id = ++last_id_;
    if (peer.calls.empty()) peer.silence = 0;
    peer.calls.emplace(request.id, &call);
    send(node, request);
    const Answered answered{{}, &call};
    co_await answered;
  }
  Message reply = call.reply ? std::move(*call.reply) : reply_with_error(EIO);
  if (reply.outcome == Outcome::left) peer.standing = Standing::left;
  if (reply.has_failed() && peer.standing == Standing::dead) reply.node = node, reply.flags = is_for_dead_node;
  if (reply.has_failed() && reply.has(is_for_dead_node) && !is_dispensable) hooks_.on_dead(reply.node);
  co_return reply;
}

Task<Message> Exchange::call_each(std::vector<NodeId> nodes, Message request) {
  std::vector<Task<Message>> calls;
  calls.reserve(nodes.size());
  for (const NodeId node : nodes) calls.push_back(call(node, request));
  const std::vector<Message> replies = co_await all_of(std::move(calls));
  const auto failure = std::ranges::find_if(replies, &Message::has_failed);
  Message whole;
  for (const Message& reply : replies) whole.flags |= reply.flags;
  co_return failure != replies.end() ? *failure : whole;
}

std::vector<NodeId> Exchange::others() const {
  std::vector<NodeId> nodes;
  for (size_t step = 1; step < size(); ++step) nodes.push_back(static_cast<NodeId>((self_ + step) % size()));
  return nodes;
}

std::vector<NodeId> Exchange::everyone() const {
  std::vector<NodeId> nodes = others();
  nodes.push_back(self_);
  return nodes;
}

Task<> Exchange::leave(bool is_saved) {
  Message notice = reply_with_error(is_saved ? 0 : EIO);
  notice.type = Type::leave;
  std::vector<NodeId> nodes = others();
  std::erase_if(nodes, [&](NodeId node) { return peers_[node].has_ended || standing(node) == Standing::dead; });
  co_await call_each(std::move(nodes), notice);
  co_return {};
}

// The node stays until this replies, so nothing that it has been asked is left in doubt.
Task<Message> Exchange::let_leave(Message notice) {
  Peer& peer = peers_[notice.from];
  const auto is_notice = [](const Call& call) { return call.request->type == Type::leave; };
  peer.standing = notice.has_failed() ? Standing::dead : Standing::left;
  peer.has_ended = true;
  end_calls(
      peer, [&](const Call& call) { return notice.has_failed() || is_notice(call); }, reply_with_error(EIO));
  while (!peer.calls.empty()) co_await call_ended_.wait();
  co_return reply_with(Outcome::done);
}

Task<> Exchange::answer(Message request) {
  const Head head = request;
  // A file's bytes can be read again, and would take too much room to keep.
  const bool is_kept = head.type != Type::read && !request.is_for_input();
  Task<Message> serving = head.type == Type::leave ? let_leave(std::move(request)) : hooks_.serve(std::move(request));
  Message reply = co_await serving;
  reply.type = Type::reply;
  reply.id = head.id;
  reply.path.clear();
  auto& replies = peers_[head.from].replies;
  if (!is_kept) replies.erase(head.id);
  if (replies.contains(head.id)) replies[head.id] = reply;
  send(head.from, std::move(reply));
  co_return {};
}

void Exchange::end_call(Peer& peer, uint64_t id, Message reply) {
  const auto call = peer.calls.extract(id);
  if (!call) return;
  call.mapped()->reply = std::move(reply);
  scheduler_.post(call.mapped()->waiter);
  call_ended_.notify();
}

void Exchange::end_calls(Peer& peer, const std::function<bool(const Call&)>& is_ended, const Message& reply) {
  for (const auto& [id, call] : std::map{peer.calls}) {
    if (is_ended(*call)) end_call(peer, id, reply);
  }
}

void Exchange::receive(Message message) {
  Peer& peer = peers_[message.from];
  // What a node says after it has been given up could contradict what was done without it.
  if (message.from == self_ || peer.standing == Standing::dead) return;
  peer.silence = 0;
  peer.oldest_id = std::max(peer.oldest_id, message.oldest_id);
  peer.replies.erase(peer.replies.begin(), peer.replies.lower_bound(peer.oldest_id));
  const uint64_t id = message.id;
  if (message.type == Type::reply) return end_call(peer, id, std::move(message));
  if (message.type == Type::working || id < peer.oldest_id) return;
  const auto [known, is_new] = peer.replies.try_emplace(id);
  if (is_new) return scheduler_.spawn(answer(std::move(message)));
  Message progress = known->second.value_or(request_for(Type::working));
  progress.id = id;
  send(message.from, std::move(progress));
}

void Exchange::tick() {
  for (NodeId node = 0; node < size(); ++node) {
    Peer& peer = peers_[node];
    if (peer.calls.empty()) continue;
    if (++peer.silence > patience_) peer.standing = Standing::dead;
    const auto is_hopeless = [&](const Call& call) {
      return peer.standing == Standing::dead || (call.request->type == Type::leave && peer.silence > kTicksForFarewell);
    };
    end_calls(peer, is_hopeless, reply_with_error(EIO));
    for (const auto& each : peer.calls) {
      if (++each.second->age % kTicksBetweenRepeats == 0) send(node, *each.second->request);
    }
  }
}

}  // namespace sea::peers
