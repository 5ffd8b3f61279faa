#include "peers/inputs.h"

#include <algorithm>

#include "peers/table_paths.h"
#include "support/backoff.h"
#include "support/files.h"
#include "table/areas.h"

namespace sea::peers {
namespace {

constexpr size_t kMostInputsRemembered = 1 << 20;
constexpr Nanoseconds kLongestWaitForCopy = 200 * kMillisecond;

bool is_version(const struct stat& status, const FileStatus& wanted) {
  return S_ISREG(status.st_mode) && status.st_ino == wanted.inode && status.st_size == wanted.size &&
         to_nanoseconds(status.st_mtim) == wanted.mtime && to_nanoseconds(status.st_ctim) == wanted.ctime;
}

const view::Base* root_of(const view::Table& table, const std::string& path) {
  const std::span<const view::Base> roots = view::roots_of(table);
  const auto root = std::ranges::find_if(
      roots, [&](const view::Base& each) { return !each.is_retired && is_within(path, table[each.path]); });
  return root != roots.end() ? &*root : nullptr;
}

int64_t size_of_part(const Message& request) {
  return std::clamp<int64_t>(request.status.size - request.offset, 0, kMostData);
}

}  // namespace

Task<view::PeerReply> Inputs::fetch(Copies& copies, std::string path, FileStatus status) {
  Message request = request_for(Type::locate_input);
  request.data = path;
  request.status = status;
  Message part = co_await exchange_.call(static_cast<NodeId>((hash_bytes(path, 0) >> 32) % exchange_.size()), request);
  const NodeId source = part.node;
  if ((part.outcome != Outcome::held && part.outcome != Outcome::done) || source == exchange_.self()) co_return {};
  // No name of the protocol's begins so.
  const std::string name = "input " + std::to_string(++fetches_);
  if (!copies.begin(name, status)) co_return {};
  request.type = Type::read_input;
  bool is_whole = true;
  for (; is_whole && request.offset < status.size; request.offset += kMostData) {
    if (request.offset > 0 || part.outcome == Outcome::held) part = co_await exchange_.call(source, request);
    is_whole = part.outcome == Outcome::done && copies.write(name, request.offset, part.data);
  }
  const view::PeerReply reply = copies.reply_with(name);
  is_whole ? static_cast<void>(copies.release(name)) : copies.drop(name);
  co_return is_whole ? reply : view::PeerReply{};
}

Inputs::Cached Inputs::find_cached(const Message& request) const {
  const view::Base* root = root_of(table_, request.data);
  const FileStatus& wanted = request.status;
  // A copy that was begun while another node was writing can have the times of the finished file.
  if (root == nullptr || wanted.ctime >= started_at_) return {};
  const Handle<Entry> entry = entry_below(table_, *root, after(request.data, table_[root->path].size()));
  return table_.read([&]() -> Cached {
    if (!table_.alive(entry)) return {};
    const Entry& name = table_[entry.ref];
    const view::Local& copy = table_[name.cache_file];
    if (!copy.source.is_cache() || copy.source.is_filling()) return {.is_coming = copy.source.is_filling()};
    const bool is_that_version = !copy.source.is_stale() && !copy.source.is_doubtful() &&
                                 name.version.inode == wanted.inode && name.version.size == wanted.size &&
                                 name.version.mtime == wanted.mtime && copy.relinked_at == wanted.ctime;
    return is_that_version ? Cached{table_.handle(name.cache_file), copy.tier} : Cached{};
  });
}

Message Inputs::read_cached(const Message& request) const {
  const Cached cached = find_cached(request);
  if (!cached.file) return reply_with(Outcome::refused);
  const view::TierPath path = view::path_in_tier(table_, cached.file, cached.tier, view::Kind::file);
  // The mover may have a lease on it, in order to evict it.
  const Fd file{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_NOATIME | O_NONBLOCK | O_CLOEXEC)};
  Message reply;
  const bool is_read = file && read_at(file.get(), request.offset, size_of_part(request), reply.data) == 0 &&
                       std::ssize(reply.data) == size_of_part(request) && find_cached(request).file == cached.file;
  if (!is_read) return reply_with(Outcome::refused);
  return reply;
}

// Blocks.
Message Inputs::read_base(const Message& request) const {
  const std::string& path = request.data;
  if (root_of(table_, path) == nullptr) return reply_with(Outcome::refused);
  // Nothing is opened for use until the kernel has confirmed that no link or ".." leads out of the tree.
  const Fd place{sys::open(AT_FDCWD, path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
  struct stat status {};
  if (!place || read_link(descriptor_path(place.get()).c_str()) != path || sys::fstat(place.get(), status) != 0 ||
      !is_version(status, request.status))
    return reply_with(Outcome::refused);
  const Fd file{sys::open(AT_FDCWD, descriptor_path(place.get()).c_str(), O_RDONLY | O_CLOEXEC)};
  posix_fadvise(file.get(), 0, 0, POSIX_FADV_RANDOM);  // so that it takes one request
  Message reply;
  const bool is_read = read_at(file.get(), request.offset, size_of_part(request), reply.data) == 0 &&
                       sys::fstat(file.get(), status) == 0 && is_version(status, request.status);
  return is_read ? reply : reply_with(Outcome::refused);
}

Task<Message> Inputs::read(Message request) {
  // The nodes mostly want a file at the same moment. A large one is passed on while it arrives.
  for (Backoff backoff{2 * kMillisecond, kLongestWaitForCopy / 8, kLongestWaitForCopy};
       request.status.size <= static_cast<int64_t>(kMostData) && !backoff.has_timed_out() &&
       find_cached(request).is_coming;)
    co_await loop_.sleep(backoff.next_pause());
  Message reply = read_cached(request);
  if (reply.outcome != Outcome::done)
    co_await loop_.call_locally("read", [&] { return reply = read_base(request), 0; });
  co_return reply;
}

Task<Message> Inputs::serve(Message request) {
  const NodeId self = exchange_.self();
  NodeId source = self;
  if (request.type == Type::locate_input) {
    if (first_readers_.size() >= kMostInputsRemembered) first_readers_.clear();
    source = first_readers_.try_emplace(hash_bytes(request.data, 0), request.from).first->second;
    if (find_cached(request).file) source = self;
  }
  Message reply = reply_with(Outcome::held);
  if (source == self && request.from != self) reply = co_await read(std::move(request));
  reply.node = source;
  co_return reply;
}

}  // namespace sea::peers
