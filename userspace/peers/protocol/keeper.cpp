#include "peers/protocol/keeper.h"

#include <cerrno>
#include <cstdlib>

#include "support/path.h"

namespace sea::peers {
namespace {

// When records change hands, each is four texts: one of these, a path, a node and a ticket.
constexpr std::string_view kHeld = "held";
constexpr std::string_view kHeldInPlace = "in place";
constexpr std::string_view kHolder = "holder";
constexpr std::string_view kWatcher = "watcher";

}  // namespace

Task<Message> Keeper::ask(std::string directory, Message request) {
  const uint64_t first = hash_bytes(directory, 0) >> 32;
  for (size_t step = 0; step < exchange_.size(); ++step) {
    Message reply = co_await exchange_.call(static_cast<NodeId>((first + step) % exchange_.size()), request);
    if (reply.outcome != Outcome::left) co_return reply;
  }
  co_return reply_with_error(EIO);
}

Task<Message> Keeper::serve(Message request) {
  if (request.type == Type::inherit)
    co_return phase_ == Phase::serving ? inherit(request) : reply_with(Outcome::refused);
  // The next keeper must have the records before anyone is sent on to it.
  while (phase_ == Phase::retiring) co_await changed_.wait();
  if (phase_ == Phase::failed) co_return reply_with_error(EIO);
  if (phase_ == Phase::retired) co_return reply_with(Outcome::left);
  if (request.type == Type::find_holders) co_return find_holders(request);
  ++serving_;
  const Type type = request.type;
  Task<Message> work = (this->*(type == Type::find   ? &Keeper::find
                                : type == Type::take ? &Keeper::take
                                                     : &Keeper::claim))(std::move(request));
  Message reply = co_await work;
  if (--serving_ == 0) changed_.notify();
  co_return reply;
}

Task<Message> Keeper::find(Message request) {
  const PathLocks::Permit lock = co_await names_.enter(request.path);
  Directory& directory = directories_[directory_of(request.path)];
  const auto record = directory.names.find(name_of(request.path));
  Message reply = reply_with(record != directory.names.end() ? Outcome::held : Outcome::untouched);
  if (record != directory.names.end()) reply.node = record->second.holder, reply.ticket = record->second.ticket;
  if (directory.is_quiet) directory.watchers.insert(request.from), reply.flags = is_quiet;
  co_return reply;
}

Message Keeper::find_holders(const Message& request) {
  Directory& directory = directories_[request.path];
  Message reply;
  for (const NodeId holder : directory.holders) add_text(reply.data, std::to_string(holder));
  if (directory.is_quiet) directory.watchers.insert(request.from), reply.flags = is_quiet;
  return reply;
}

// A watcher that cannot be told would go on reading the base, so nothing in the directory may change then.
Task<Message> Keeper::end_quiet(std::string path) {
  const PathLocks::Permit lock = co_await revoking_.enter(path);
  Directory& directory = directories_[path];
  directory.is_quiet = false;
  std::vector<NodeId> watchers(directory.watchers.begin(), directory.watchers.end());
  const Message revoke = request_for(Type::revoke, path);
  Message reply = co_await exchange_.call_each(std::move(watchers), revoke);
  if (!reply.has_failed()) directory.watchers.clear();
  co_return reply;
}

Task<Message> Keeper::take(Message request) {
  const PathLocks::Permit lock = co_await names_.enter(request.path);
  Message reply = co_await end_quiet(directory_of(request.path));
  if (reply.has_failed()) co_return reply;
  Directory& directory = directories_[directory_of(request.path)];
  const std::string name = name_of(request.path);
  const Record record = directory.names.contains(name) ? directory.names[name] : Record{};
  reply = reply_with(directory.names.contains(name) ? Outcome::on_base : Outcome::untouched);
  if (directory.names.contains(name) && record.holder != request.from) {
    Message demand = request;
    demand.type = Type::give_up;
    demand.ticket = record.ticket;
    reply = co_await exchange_.call(record.holder, demand);
    if (reply.has_failed() || reply.outcome == Outcome::again) co_return reply;
    if (reply.outcome == Outcome::left) reply.outcome = Outcome::on_base;
  }
  if (record.is_written_in_place) reply.flags |= is_written_in_place;
  directory.names[name] = {request.from, request.ticket, reply.has(is_written_in_place)};
  directory.holders.insert(request.from);
  co_return reply;
}

Task<Message> Keeper::claim(Message request) {
  Message reply = co_await end_quiet(request.path);
  if (reply.has_failed()) co_return reply;
  Directory& directory = directories_[request.path];
  for (const std::string& name : texts_in(request.data)) directory.names[name] = {request.from};
  directory.holders.insert(request.from);
  co_return reply;
}

std::vector<std::string> Keeper::records_as_data() const {
  std::vector<std::string> parts;
  const auto add = [&](std::string_view kind, const std::string& path, NodeId node, uint64_t ticket) {
    if (parts.empty() || parts.back().size() + 2 * kLongestPath > kMostData) parts.emplace_back();
    for (const std::string& text : {std::string{kind}, path, std::to_string(node), std::to_string(ticket)})
      add_text(parts.back(), text);
  };
  for (const auto& [path, directory] : directories_) {
    for (const auto& [name, record] : directory.names)
      add(record.is_written_in_place ? kHeldInPlace : kHeld, (path + '/').append(name), record.holder, record.ticket);
    for (const NodeId holder : directory.holders) add(kHolder, path, holder, 0);
    for (const NodeId watcher : directory.watchers) add(kWatcher, path, watcher, 0);
  }
  return parts;
}

// These paths are only compared, and lead nowhere.
Message Keeper::inherit(const Message& request) {
  const std::vector<std::string> texts = texts_in(request.data);
  for (size_t at = 0; at + 4 <= texts.size(); at += 4) {
    const std::string& kind = texts[at];
    const std::string& path = texts[at + 1];
    const auto node = static_cast<NodeId>(std::strtoull(texts[at + 2].c_str(), nullptr, 10) % exchange_.size());
    Directory& directory = directories_[kind == kHolder || kind == kWatcher ? path : directory_of(path)];
    directory.is_quiet &= kind == kWatcher;
    if (kind == kHolder || kind == kWatcher) {
      (kind == kHolder ? directory.holders : directory.watchers).insert(node);
    } else {
      directory.names[name_of(path)] = {node, std::strtoull(texts[at + 3].c_str(), nullptr, 10), kind == kHeldInPlace};
    }
  }
  return reply_with(Outcome::done);
}

Task<bool> Keeper::retire() {
  Message reply;
  phase_ = Phase::retiring;
  while (serving_ > 0) co_await changed_.wait();
  const std::vector<std::string> parts = records_as_data();
  for (const NodeId node : exchange_.others()) {
    reply = {};
    for (size_t index = 0; index < parts.size() && reply.outcome == Outcome::done; ++index) {
      Message request = request_for(Type::inherit);
      request.data = parts[index];
      reply = co_await exchange_.call(node, request);
    }
    if (reply.outcome == Outcome::done || reply.has_failed()) break;
  }
  phase_ = reply.has_failed() ? Phase::failed : Phase::retired;
  changed_.notify();
  co_return phase_ == Phase::retired;
}

}  // namespace sea::peers
