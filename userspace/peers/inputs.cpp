#include "peers/inputs.h"

#include <algorithm>

#include "support/backoff.h"

namespace sea::peers {
namespace {

constexpr size_t kMostInputsRemembered = 1 << 20;
constexpr size_t kInputPartsAtOnce = 4;
constexpr Nanoseconds kLongestPauseForPart = 8 * kMillisecond;
constexpr Nanoseconds kLongestWaitForPart = 10 * kSecond;

}  // namespace

Task<view::PeerReply> Inputs::fetch(std::string path, FileStatus status, bool may_want_part) {
  Message request = request_for(Type::locate_input);
  request.data = std::move(path);
  request.status = status;
  request.flags = may_want_part ? if_read_through : 0;
  // No name of the protocol's begins so.
  const auto arrival = std::make_shared<Arrival>(Arrival{"input " + std::to_string(++fetches_)});
  // Other nodes can be sent here as soon as this one has asked.
  const bool is_offered = has_several_parts(request) && arrivals_.try_emplace(version_of(request), arrival).second;
  const bool is_whole = co_await receive(request, arrival.get());
  arrival->is_over = true;
  const view::PeerReply reply = is_whole ? copies_.reply_with(arrival->name) : view::PeerReply{};
  if (is_whole && is_offered) {
    loop_.spawn(keep_for_others(std::move(request), arrival->name));
    co_return reply;
  }
  if (is_offered) arrivals_.erase(version_of(request));
  is_whole ? static_cast<void>(copies_.release(arrival->name)) : copies_.drop(arrival->name);
  co_return reply;
}

// Until the mover has made its own copy from it. It takes room for as long.
Task<> Inputs::keep_for_others(Message request, std::string name) {
  while (own_.is_coming(request)) co_await loop_.sleep(kLongestPauseForPart);
  arrivals_.erase(version_of(request));
  const view::TierPath path = copies_.release(name);
  // In case the mover has died, and so never removes it.
  co_await loop_.sleep(kLongestWaitForPart);
  sys::unlink(AT_FDCWD, path.c_str());
  co_return {};
}

Task<bool> Inputs::receive(Message request, Arrival* arrival) {
  const auto keeper = static_cast<NodeId>((hash_bytes(request.data, 0) >> 32) % exchange_.size());
  Message first = co_await exchange_.call(keeper, request);
  const NodeId source = first.node;
  if (source == exchange_.self() || first.has_failed() || first.outcome == Outcome::left) co_return false;
  request.type = Type::read_input;
  if (first.outcome == Outcome::held) first = co_await exchange_.call(source, request);
  arrival->was_refused = first.outcome == Outcome::refused;
  if (first.outcome != Outcome::done || !copies_.begin(arrival->name, request.status)) co_return false;
  std::vector<Message> parts;
  for (parts.push_back(std::move(first)); !parts.empty();) {
    for (const Message& part : parts) {
      arrival->was_refused = part.outcome == Outcome::refused;
      if (part.outcome != Outcome::done || !copies_.write(arrival->name, arrival->bytes, part.data)) co_return false;
      arrival->bytes += std::ssize(part.data);
    }
    // The mover cannot end while it waits for this.
    if (table_.state().phase != view::Phase::caching) co_return false;
    std::vector<Task<Message>> calls;
    for (request.offset = arrival->bytes; request.offset < request.status.size && calls.size() < kInputPartsAtOnce;
         request.offset += kMostData)
      calls.push_back(receive_part(source, request));
    parts = co_await all_of(std::move(calls));
  }
  co_return true;
}

// If the source has gone, this node reads the rest itself, unless its own job may well not want that much.
Task<Message> Inputs::receive_part(NodeId source, Message request) {
  Message part = co_await exchange_.call(source, request);
  const bool is_wanted =
      !request.has(if_read_through) || (part.outcome != Outcome::refused && request.offset > request.status.size / 2);
  if (part.outcome != Outcome::done && is_wanted) part = co_await own_.read(std::move(request));
  co_return part;
}

Task<Message> Inputs::read(Message request) {
  if (const auto found = arrivals_.find(version_of(request)); found != arrivals_.end() && !own_.has(request)) {
    const std::shared_ptr<Arrival> arrival = found->second;
    for (Backoff backoff{kMillisecond, kLongestPauseForPart, kLongestWaitForPart};
         arrival->bytes <= request.offset && !arrival->is_over && !backoff.has_timed_out();)
      co_await loop_.sleep(backoff.next_pause());
    if (arrival->was_refused && request.has(if_read_through)) co_return reply_with(Outcome::refused);
    if (Message reply; arrival->bytes >= request.offset + size_of_part(request) &&
                       copies_.read(arrival->name, request.offset, size_of_part(request), reply.data))
      co_return reply;
  }
  bool is_wanted = !request.has(if_read_through);
  if (!is_wanted) is_wanted = co_await own_.is_read_through(request);
  if (!is_wanted) co_return reply_with(Outcome::refused);
  co_return co_await own_.read(std::move(request));
}

// A node that is to read the base is its own source.
NodeId Inputs::source_for(const Message& request) {
  if (readers_.size() >= kMostInputsRemembered) readers_.clear();
  std::vector<NodeId>& readers = readers_[hash_bytes(version_of(request), 0)];
  if (readers.empty()) readers.push_back(request.from);
  if (!has_several_parts(request)) return own_.has(request) ? exchange_.self() : readers.front();
  const size_t place = std::ranges::find(readers, request.from) - readers.begin();
  // One that has asked before, and now wants the file in any case, has just read it.
  if (place == 0 || (place < readers.size() && !request.has(if_read_through))) return request.from;
  if (place == readers.size()) readers.push_back(request.from);
  // Each passes the file on to two others, so that none has to send it to all.
  return readers[(place - 1) / 2];
}

Task<> Inputs::finish_serving() {
  for (Backoff backoff{kMillisecond, kLongestPauseForPart, kLongestWaitForPart / 2};
       (serving_ > 0 || sys::now() < served_part_at_ + kLongestStandstill / 2) && !backoff.has_timed_out();)
    co_await loop_.sleep(backoff.next_pause());
  co_return {};
}

Task<Message> Inputs::serve(Message request) {
  const NodeId self = exchange_.self();
  const NodeId source = request.type == Type::locate_input ? source_for(request) : self;
  Message reply = reply_with(Outcome::held);
  if (source == self && request.from != self) {
    ++serving_;
    reply = co_await read(request);
    --serving_;
    if (reply.outcome == Outcome::done && request.offset + std::ssize(reply.data) < request.status.size)
      served_part_at_ = sys::now();
  }
  reply.node = source;
  co_return reply;
}

}  // namespace sea::peers
