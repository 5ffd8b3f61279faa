#include "peers/protocol/holder.h"

#include <algorithm>
#include <cstdlib>

namespace sea::peers {
namespace {

// Sending this much costs less than another request would.
constexpr int64_t kLargestSentAlong = 16 << 10;

}  // namespace

void add_listed(std::string& data, const std::string& name, Listed listed) {
  add_text(data, name);
  add_text(data, static_cast<char>(listed.state) + std::to_string(listed.inode));
}

Listing listing_in(std::string_view data) {
  Listing listing;
  const std::vector<std::string> texts = texts_in(data);
  for (size_t at = 0; at + 2 <= texts.size(); at += 2) {
    const std::string& facts = texts[at + 1];
    if (is_name(texts[at]) && !facts.empty())
      listing[texts[at]] = {static_cast<Listed::State>(facts[0]), std::strtoull(&facts[1], nullptr, 10)};
  }
  return listing;
}

Holder::Held* Holder::find(const std::string& path) {
  const auto held = held_.find(path);
  return held != held_.end() ? &held->second : nullptr;
}

Holder::Held& Holder::add(const std::string& path) {
  if (const auto moved = moved_.find(directory_of(path)); moved != moved_.end()) moved->second.erase(name_of(path));
  return held_[path] = {};
}

Task<Message> Holder::serve(Message request) {
  // The keeper has granted the name, but its reply may not have come yet.
  while (changes_.contains(request.ticket)) co_await change_ended_.wait();
  const PathLocks::Permit lock = co_await locks_.enter(request.path);
  if (request.type == Type::give_up) co_return co_await give_up(std::move(request));
  if (!held_.contains(request.path)) co_return reply_with(Outcome::again);
  if (request.type == Type::read) co_return store_.read(request);
  if (request.type == Type::remove) co_return co_await store_.remove(request.path);
  co_return co_await describe(request.path);
}

Task<Message> Holder::describe(std::string path) {
  if (!held_.contains(path)) co_return reply_with(Outcome::again);
  if (held_[path].is_shared_directory) co_return reply_with(Outcome::directory);
  Message reply = co_await store_.describe(path);
  if (reply.outcome == Outcome::directory) reply = co_await share(path);
  if (reply.outcome == Outcome::file && reply.status.size <= kLargestSentAlong) {
    Message whole = store_.read(request_for(Type::read, path));
    whole.flags = has_contents;
    if (whole.outcome == Outcome::file && std::ssize(whole.data) == whole.status.size) reply = std::move(whole);
  }
  co_return reply;
}

Task<Message> Holder::share(std::string directory) {
  if (!held_.contains(directory) ||
      std::ranges::any_of(settling_, [&](const std::string& top) { return is_below(directory, top); }))
    co_return reply_with(Outcome::refused);
  const Change change{*this, directory};
  std::vector<std::string> names;
  const int error = co_await store_.share(directory, &names);
  // The job has removed it meanwhile.
  if (error == ENOTDIR) co_return co_await describe(directory);
  Message reply = reply_with_error(error);
  for (const std::string& name : names) add((directory + '/').append(name));
  for (size_t next = 0; next < names.size() && !reply.has_failed();) {
    Message claim = request_for(Type::claim, directory);
    while (next < names.size() && claim.data.size() + kLongestPath < kMostData) add_text(claim.data, names[next++]);
    reply = co_await keeper_.ask(directory, claim);
  }
  if (reply.has_failed()) co_return reply;
  held_[directory].is_shared_directory = true;
  co_return reply_with(Outcome::directory);
}

Task<Message> Holder::give_up(Message request) {
  // The keeper's record can outlast a holding.
  Message reply = reply_with(Outcome::on_base);
  if (held_.contains(request.path)) reply = co_await store_.give_up(request);
  if (reply.has_failed() || reply.outcome == Outcome::again) co_return reply;
  if (store_.answer_for_scratch(request.path, false)) reply.flags |= is_scratch;
  held_.erase(request.path);
  if (reply.outcome == Outcome::file) moved_[directory_of(request.path)].insert(name_of(request.path));
  co_return reply;
}

// The request's data is the last name of the part before.
Task<Message> Holder::list(Message request) {
  // A file that is on its way here may come from a node that has left, and so speaks for it no more.
  const auto is_arriving = [&, last = last_ticket_](const auto& change) {
    return change.first <= last && directory_of(change.second) == request.path;
  };
  while (std::ranges::any_of(changes_, is_arriving)) co_await change_ended_.wait();
  Listing listing = store_.list(request.path);
  if (const auto moved = moved_.find(request.path); moved != moved_.end()) {
    for (const std::string& name : moved->second) listing.try_emplace(name, Listed{Listed::moved});
  }
  Message reply;
  auto next = listing.upper_bound(request.data);
  for (; next != listing.end() && reply.data.size() + kLongestPath < kMostData; ++next)
    add_listed(reply.data, next->first, next->second);
  if (next != listing.end()) reply.flags = has_more;
  co_return reply;
}

Message Holder::revoke(const std::string& directory) {
  ++revocations_;
  if (store_.sharing_of(directory) == Sharing::quiet) store_.set_sharing(directory, Sharing::busy);
  return reply_with(Outcome::done);
}

bool Holder::is_changing_below(const std::string& directory) const {
  return std::ranges::any_of(changes_, [&](const auto& change) { return is_below(change.second, directory); });
}

// Nobody can enter the directory again until its new holder has had every node's reply.
Task<Message> Holder::settle(std::string directory, bool is_taker) {
  ++settlings_;
  const auto settling = settling_.insert(directory);
  store_.unmark(directory);
  while (is_changing_below(directory)) co_await change_ended_.wait();
  store_.unmark(directory);
  Message reply = co_await store_.settle(directory, is_taker);
  settling_.erase(settling);
  if (reply.has_failed()) co_return reply;
  // '0' comes after '/'.
  held_.erase(held_.lower_bound(directory + '/'), held_.lower_bound(directory + '0'));
  std::erase_if(moved_,
                [&](const auto& moved) { return moved.first == directory || is_below(moved.first, directory); });
  co_return reply;
}

}  // namespace sea::peers
