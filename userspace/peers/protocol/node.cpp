#include "peers/protocol/node.h"

#include <algorithm>
#include <cerrno>

namespace sea::peers {
namespace {

constexpr size_t kPartsAtOnce = 4;
constexpr size_t kOffersAtOnce = 32;
constexpr size_t kMostSmallFiles = 256;
constexpr size_t kMostHoldersRemembered = 1 << 16;

}  // namespace

Node::Node(Scheduler& scheduler, Store& store, NodeId self, size_t nodes, unsigned patience,
           std::function<void(NodeId, const Message&)> send, std::function<void(NodeId)> on_dead)
    : store_{store},
      exchange_{
          scheduler, self, nodes, patience, {std::move(send), std::bind_front(&Node::serve, this), std::move(on_dead)}},
      keeper_{scheduler, exchange_},
      holder_{scheduler, keeper_, store},
      taking_{scheduler},
      copying_{scheduler},
      listing_{scheduler},
      errands_ended_{scheduler} {}

// These two lead to requests of this node's own, which must be over before it says that it is leaving.
Task<Message> Node::serve(Message request) {
  const bool asks_others = request.type == Type::adopt || request.type == Type::describe;
  errands_ += asks_others ? 1 : 0;
  Message reply = co_await dispatch(std::move(request));
  if (asks_others && --errands_ == 0) errands_ended_.notify();
  co_return reply;
}

Task<Message> Node::dispatch(Message request) {
  switch (request.type) {
    case Type::describe:
    case Type::read:
    case Type::remove:
    case Type::give_up:
      co_return co_await holder_.serve(std::move(request));
    case Type::list:
      co_return co_await holder_.list(std::move(request));
    case Type::revoke:
      co_return holder_.revoke(request.path);
    case Type::settle:
      co_return co_await holder_.settle(request.path, request.from == exchange_.self());
    case Type::beware_of_writers:
      co_return store_.beware_of_writers(), reply_with(Outcome::done);
    case Type::flush:
      co_return reply_with_error(co_await store_.flush(static_cast<Extent>(request.offset % 3)));
    case Type::adopt:
      co_return co_await adopt(request.path);
    case Type::locate_input:
    case Type::read_input:
      co_return co_await serve_input(std::move(request));
    default:
      co_return co_await keeper_.serve(std::move(request));
  }
}

Task<Message> Node::ask_keeper(std::string directory, Message request) {
  const uint64_t before = holder_.settlings() + holder_.revocations();
  Message reply = co_await keeper_.ask(directory, std::move(request));
  if (reply.has(is_quiet) && before == holder_.settlings() + holder_.revocations())
    store_.set_sharing(directory, Sharing::quiet);
  co_return reply;
}

// Makes sure that a directory is not private to another node. Outcome::own: it is private to this one.
Task<Message> Node::enter(std::string directory) {
  for (bool is_stale = false;; is_stale = true) {
    if (is_root(directory) || store_.sharing_of(directory) != Sharing::unknown) co_return reply_with(Outcome::done);
    if (store_.is_private(directory)) co_return reply_with(Outcome::own);
    const uint64_t settlings = holder_.settlings();
    // The base comes first: what it has after the holder's answer may be a new, private directory.
    Message found = co_await store_.look_up(directory, is_stale);
    const Message seen = co_await look(directory);
    if (seen.has_failed()) co_return seen;
    // The holder may have moved the directory away on the base since, after this node had settled it.
    if (seen.outcome == Outcome::on_base && found.outcome == Outcome::directory)
      found = co_await store_.look_up(directory, true);
    if (settlings != holder_.settlings() || store_.sharing_of(directory) != Sharing::unknown ||
        store_.is_private(directory))
      continue;
    const bool is_on_base = seen.outcome == Outcome::untouched || seen.outcome == Outcome::on_base;
    if (is_on_base && found.outcome == Outcome::directory) {
      store_.set_sharing(directory, Sharing::busy);
    } else if (is_stale || !is_on_base) {
      co_return found.has_failed() && is_on_base ? found : reply_with_error(ENOENT);
    }
  }
}

Task<Message> Node::look_at_own(std::string path) {
  const uint64_t settlings = holder_.settlings();
  const PathLocks::Permit lock = co_await holder_.lock(path);
  const Holder::Held* held = holder_.find(path);
  if (held == nullptr || settlings != holder_.settlings()) co_return reply_with(Outcome::again);
  if (held->is_shared_directory) co_return reply_with(Outcome::directory);
  const int error = store_.mark_held(path, held->is_written_in_place);
  co_return error != 0 ? reply_with_error(error) : reply_with(Outcome::own);
}

// `last` is what the keeper said on the try before, if anything.
Task<Message> Node::ask_holder(std::string path, Message* last) {
  // Whoever held it last time most likely still does, and knows whether it does.
  if (const auto hint = last_holders_.extract(path)) {
    Message seen = co_await describe_at(hint.mapped(), path, 0);
    if (seen.outcome == Outcome::file || seen.outcome == Outcome::absent) co_return seen;
  }
  const Message found = co_await ask_keeper(directory_of(path), request_for(Type::find, path));
  if (found.outcome != Outcome::held) co_return found;
  if (found.node == exchange_.self() && holder_.find(path) != nullptr) co_return reply_with(Outcome::again);
  Message seen = co_await describe_at(found.node, path, found.ticket);
  // If no node has taken the name since the last try, its holder has left it to the base.
  const bool is_same = last->outcome == Outcome::held && last->node == found.node && last->ticket == found.ticket;
  *last = found;
  if (seen.outcome == Outcome::again || seen.outcome == Outcome::left)
    seen.outcome = is_same ? Outcome::on_base : Outcome::again;
  if (seen.outcome == Outcome::refused) seen.outcome = Outcome::again;
  co_return seen;
}

Task<Message> Node::describe_at(NodeId holder, std::string path, uint64_t ticket) {
  Message seen = co_await exchange_.call(holder, request_for(Type::describe, path, ticket));
  if (seen.has_failed()) co_return seen;
  seen.node = holder;
  seen.ticket = ticket;
  if (seen.outcome != Outcome::file) co_return seen;
  note_holder(path, holder);
  if (small_files_.size() >= kMostSmallFiles) small_files_.clear();
  if (seen.has(has_contents)) small_files_[path] = seen;
  co_return seen;
}

void Node::note_holder(const std::string& path, NodeId holder) {
  if (last_holders_.size() >= kMostHoldersRemembered) last_holders_.clear();
  if (holder != exchange_.self()) last_holders_[path] = holder;
}

Task<Message> Node::look(std::string path) {
  for (Message last;;) {
    const Message entered = co_await enter(directory_of(path));
    if (entered.outcome != Outcome::done) co_return entered;
    const uint64_t settlings = holder_.settlings();
    Task<Message> looking = holder_.find(path) != nullptr ? look_at_own(path) : ask_holder(path, &last);
    Message seen = co_await looking;
    if (seen.outcome == Outcome::directory) {
      seen = co_await store_.look_up(path, true);
      if (seen.outcome == Outcome::directory && settlings == holder_.settlings())
        store_.set_sharing(path, std::max(store_.sharing_of(path), Sharing::busy));
      if (!seen.has_failed()) seen.outcome = Outcome::untouched;
    }
    if (settlings != holder_.settlings()) last = {};
    if (seen.outcome != Outcome::again && settlings == holder_.settlings()) co_return seen;
  }
}

Task<Message> Node::take(std::string path, Purpose purpose, Message seen) {
  const PathLocks::Permit lock = co_await taking_.enter(path);
  if (seen.outcome != Outcome::file) co_return co_await take_from_holder(path, purpose, 0);
  // The file changes hands without the base only if this node has all of it before its holder lets go.
  const PathLocks::Permit copying = co_await copying_.enter(path);
  Message copied;
  if (purpose == Purpose::change) copied = co_await copy(path, seen, 0);
  if (copied.has(is_for_dead_node)) co_return copied;
  store_.reserve_copy(path, true);
  const uint64_t version = copied.outcome == Outcome::file ? store_.version_of_copy(path) : 0;
  Message reply = co_await take_from_holder(path, purpose, version);
  store_.reserve_copy(path, false);
  co_return reply;
}

Task<Message> Node::take_from_holder(std::string path, Purpose purpose, uint64_t copied) {
  const Message entered = co_await enter(directory_of(path));
  if (entered.outcome != Outcome::done) co_return entered;
  const Holder::Change change{holder_, path};
  Message grant = reply_with(Outcome::own);
  if (holder_.find(path) == nullptr) {
    Message request = request_for(Type::take, path, change.ticket());
    request.purpose = purpose;
    request.status.version = copied;
    grant = co_await keeper_.ask(directory_of(path), request);
    if (grant.has_failed() || grant.outcome == Outcome::again) co_return grant;
  }
  const PathLocks::Permit lock = co_await holder_.lock(path);
  Message reply;
  if (grant.outcome != Outcome::own) reply = co_await accept(path, purpose, grant);
  if (reply.has_failed()) co_return reply;
  if (holder_.find(path) == nullptr) co_return reply_with(Outcome::again);
  if (holder_.find(path)->is_shared_directory) {
    if (purpose != Purpose::move_directory) co_return reply_with(Outcome::again);
    reply = co_await exchange_.call_each(exchange_.everyone(), request_for(Type::settle, path));
    // The records go by path, and so will not follow such a file to its new one.
    if (reply.has(is_written_in_place))
      reply = co_await exchange_.call_each(exchange_.everyone(), request_for(Type::beware_of_writers));
    if (reply.has_failed()) co_return reply;
    holder_.find(path)->is_shared_directory = false;
  }
  const int error = store_.mark_held(path, holder_.find(path)->is_written_in_place);
  co_return error != 0 ? reply_with_error(error) : reply_with(Outcome::own);
}

Task<Message> Node::accept(std::string path, Purpose purpose, Message grant) {
  // The job has just found the name free, and no node has changed it.
  const bool is_free = grant.outcome == Outcome::untouched && purpose == Purpose::create;
  Message found;
  if (!is_free) found = co_await store_.look_up(path, grant.outcome != Outcome::untouched);
  if (grant.outcome == Outcome::file)
    found = reply_with_error(co_await store_.install_copy(path, grant.status, purpose == Purpose::truncate));
  // A name that is not added counts as left to the base.
  if (found.has_failed()) co_return found;
  holder_.add(path) = {grant.has(is_written_in_place), found.outcome == Outcome::directory};
  if (grant.outcome == Outcome::on_base) store_.keep_inode_number(path, grant.status);
  if (grant.has(is_scratch)) store_.answer_for_scratch(path, true);
  co_return found;
}

Task<Message> Node::copy_part(NodeId holder, Message request) {
  Message part = co_await exchange_.call(holder, request);
  if (part.has_failed()) co_return part;
  const bool is_same = part.outcome == Outcome::file && part.status.inode == request.status.inode &&
                       (part.status.version == request.status.version || request.status.version == 0);
  if (!is_same) co_return reply_with(Outcome::again);
  co_return reply_with(store_.write_copy(request.path, request.offset, part.data) ? Outcome::file : Outcome::in_use);
}

Task<Message> Node::copy(std::string path, Message seen, uint8_t flags) {
  Message request = request_for(Type::read, path, seen.ticket);
  request.flags = flags;
  request.status.version = store_.version_of_copy(path);
  Message reply;
  if (const auto small = small_files_.extract(path); small && small.mapped().status.version == seen.status.version)
    reply = std::move(small.mapped());
  if (reply.outcome != Outcome::file) reply = co_await exchange_.call(seen.node, request);
  if (reply.outcome == Outcome::left) co_return reply_with(Outcome::again);
  if (reply.outcome != Outcome::file || (reply.status.version == request.status.version && reply.status.version != 0))
    co_return reply;
  if (!store_.begin_copy(path, reply.status)) co_return reply_with(Outcome::in_use);
  request.status = reply.status;
  reply = reply_with(store_.write_copy(path, 0, reply.data) ? Outcome::file : Outcome::in_use);
  for (request.offset = kMostData; request.offset < request.status.size && reply.outcome == Outcome::file;) {
    std::vector<Task<Message>> parts;
    for (; parts.size() < kPartsAtOnce && request.offset < request.status.size; request.offset += kMostData)
      parts.push_back(copy_part(seen.node, request));
    std::vector<Message> results = co_await all_of(std::move(parts));
    for (Message& result : results) {
      if (result.outcome != Outcome::file) reply = std::move(result);
    }
  }
  store_.end_copy(path, reply.outcome == Outcome::file);
  co_return reply;
}

Task<Message> Node::fetch(std::string path, Message seen) {
  Message reply;
  {
    const PathLocks::Permit lock = co_await copying_.enter(path);
    reply = co_await copy(path, seen, 0);
  }
  if (reply.outcome != Outcome::in_use) co_return reply;
  // Only on the base can a reader follow a file that is still being written.
  reply = co_await take(path, Purpose::change, reply);
  if (reply.error != EBUSY) co_return reply;
  const PathLocks::Permit lock = co_await copying_.enter(path);
  reply = co_await copy(path, seen, accepts_open);
  co_return reply.outcome == Outcome::in_use ? reply_with_error(ENOSPC) : reply;
}

Task<Message> Node::remove(std::string path, Message seen) {
  const Message reply = co_await exchange_.call(seen.node, request_for(Type::remove, path, seen.ticket));
  co_return reply.outcome == Outcome::left ? reply_with(Outcome::again) : reply;
}

Task<Message> Node::list_at(NodeId holder, std::string directory, Listing* listing) {
  for (Message request = request_for(Type::list, directory);;) {
    Message reply = co_await exchange_.call(holder, request);
    for (const auto& [name, listed] : listing_in(reply.data)) {
      request.data = name;
      if (listed.state == Listed::file) note_holder((directory + '/').append(name), holder);
      // Of two nodes that have held a name in turn, the one that has a file there is believed.
      const auto [known, is_new] = listing->try_emplace(name, listed);
      if (!is_new && (known->second.state == Listed::removed || known->second.state == Listed::moved) &&
          listed.state != Listed::removed)
        known->second = listed;
    }
    if (!reply.has(has_more) || reply.outcome != Outcome::done) co_return reply;
  }
}

Task<Message> Node::list(std::string directory) {
  const PathLocks::Permit lock = co_await listing_.enter(directory);
  for (;;) {
    const uint64_t settlings = holder_.settlings();
    Message reply = co_await list_once(directory);
    if (reply.has_failed() || settlings == holder_.settlings()) co_return reply;
  }
}

Task<Message> Node::list_once(std::string directory) {
  Listing listing;
  bool has_other_holders = false;
  // A node that leaves meanwhile may have passed its files to one that is not among the holders.
  for (std::set<NodeId> gone;; listing.clear()) {
    const Message entered = co_await enter(directory);
    if (entered.outcome != Outcome::done) co_return entered;
    const Message holders = co_await ask_keeper(directory, request_for(Type::find_holders, directory));
    if (holders.has_failed()) co_return holders;
    std::vector<NodeId> asked;
    std::vector<Task<Message>> calls;
    for (const std::string& text : texts_in(holders.data)) {
      const auto holder = static_cast<NodeId>(std::strtoull(text.c_str(), nullptr, 10) % exchange_.size());
      has_other_holders |= holder != exchange_.self();
      if (!gone.contains(holder)) calls.push_back(list_at(asked.emplace_back(holder), directory, &listing));
    }
    const std::vector<Message> replies = co_await all_of(std::move(calls));
    const size_t gone_before = gone.size();
    for (size_t index = 0; index < replies.size(); ++index) {
      if (replies[index].has_failed()) co_return replies[index];
      if (replies[index].outcome == Outcome::left) gone.insert(asked[index]);
    }
    if (gone.size() == gone_before) break;
  }
  for (auto& [name, listed] : listing) {
    if (listed.state != Listed::moved) continue;
    const std::string path = (directory + '/').append(name);
    Message seen = co_await look(path);
    if (seen.outcome == Outcome::own) seen = co_await store_.describe(path);
    if (seen.has_failed()) co_return seen;
    if (seen.outcome == Outcome::file) listed = {Listed::file, seen.status.inode};
    if (seen.outcome == Outcome::absent) listed = {Listed::removed};
  }
  std::erase_if(listing, [](const auto& each) { return each.second.state == Listed::moved; });
  co_return reply_with_error(co_await store_.show(directory, std::move(listing), has_other_holders));
}

// What a replacement destroys may live on in any node's new files, so those go first. Nothing here waits for another
// node's replacements, or two nodes could wait for each other.
Task<Message> Node::flush_all(Extent extent) {
  Message request = request_for(Type::flush);
  Message reply = co_await exchange_.call_each(exchange_.everyone(), request);
  request.offset = static_cast<int64_t>(extent);
  if (!reply.has_failed()) reply = co_await exchange_.call_each(exchange_.others(), request);
  co_return reply;
}

Task<Message> Node::adopt(std::string path) {
  for (Message reply = reply_with(Outcome::again); !has_ended_;) {
    if (reply.outcome != Outcome::again) co_return reply;
    const Message seen = co_await look(path);
    if (seen.has_failed() || seen.outcome == Outcome::absent) co_return seen;
    if (store_.sharing_of(path) != Sharing::unknown) {
      store_.answer_for_scratch(path, true);
      co_return reply_with(Outcome::directory);
    }
    const Message found = co_await store_.look_up(path, seen.outcome == Outcome::on_base);
    if (found.outcome == Outcome::directory && seen.outcome != Outcome::file) {
      reply = co_await enter(path);
      if (reply.outcome == Outcome::done) reply.outcome = Outcome::again;
    } else {
      reply = co_await take(path, Purpose::change, seen);
    }
  }
  co_return reply_with(Outcome::refused);
}

Task<Message> Node::offer(NodeId node, std::string path) {
  Message reply = co_await exchange_.call(node, request_for(Type::adopt, path));
  if (reply.outcome == Outcome::directory) store_.answer_for_scratch(path, false);
  co_return reply;
}

Task<bool> Node::hand_over_scratch() {
  has_ended_ = true;
  while (errands_ > 0) co_await errands_ended_.wait();
  bool is_safe = true;
  for (const NodeId node : exchange_.others()) {
    const std::vector<std::string> paths = store_.scratch();
    bool is_refused = false;
    is_safe = true;
    for (size_t next = 0; next < paths.size() && !is_refused;) {
      std::vector<Task<Message>> offers;
      // One comes first, since most often the other nodes are ending too.
      for (const size_t most = next == 0 ? 1 : kOffersAtOnce; offers.size() < most && next < paths.size();)
        offers.push_back(offer(node, paths[next++]));
      const std::vector<Message> replies = co_await all_of(std::move(offers));
      for (const Message& reply : replies) {
        is_refused |= reply.outcome == Outcome::refused || reply.outcome == Outcome::left ||
                      exchange_.standing(node) == Exchange::Standing::dead;
        is_safe &= !reply.has_failed() || reply.error == ENOENT;
      }
    }
    if (!is_refused) break;
  }
  co_return is_safe;
}

Task<> Node::leave(bool is_saved) {
  has_ended_ = true;
  while (errands_ > 0 && is_saved) co_await errands_ended_.wait();
  if (is_saved) is_saved = co_await keeper_.retire();
  co_await exchange_.leave(is_saved);
  co_return {};
}

}  // namespace sea::peers
