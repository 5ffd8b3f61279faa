#include "peers/inputs.h"

#include <algorithm>

#include "support/files.h"
#include "table/areas.h"

namespace sea::peers {
namespace {

constexpr size_t kMostInputsRemembered = 1 << 20;

bool is_version(const struct stat& status, const FileStatus& wanted) {
  return S_ISREG(status.st_mode) && status.st_ino == wanted.inode && status.st_size == wanted.size &&
         to_nanoseconds(status.st_mtim) == wanted.mtime && to_nanoseconds(status.st_ctim) == wanted.ctime;
}

}  // namespace

Task<view::PeerReply> Inputs::fetch(Copies& copies, std::string path, FileStatus status) {
  Message request = request_for(Type::locate_input);
  request.data = path;
  const Message first =
      co_await exchange_.call(static_cast<NodeId>((hash_bytes(path, 0) >> 32) % exchange_.size()), request);
  // No name of the protocol's begins so.
  const std::string name = "input " + std::to_string(++fetches_);
  if (first.outcome != Outcome::held || first.node == exchange_.self() || !copies.begin(name, status)) co_return {};
  request.type = Type::read_input;
  request.status = status;
  bool is_whole = true;
  for (; is_whole && request.offset < status.size; request.offset += kMostData) {
    const Message part = co_await exchange_.call(first.node, request);
    is_whole = part.outcome == Outcome::done && copies.write(name, request.offset, part.data);
  }
  const view::PeerReply reply = copies.reply_with(name);
  is_whole ? static_cast<void>(copies.release(name)) : copies.drop(name);
  co_return is_whole ? reply : view::PeerReply{};
}

// Blocks.
Message Inputs::read(const Message& request) const {
  const std::string& path = request.data;
  const auto holds_it = [&](const view::Base& root) { return is_within(path, table_[root.path]); };
  if (std::ranges::none_of(view::roots_of(table_), holds_it)) return reply_with(Outcome::refused);
  // Nothing is opened for use until the kernel has confirmed that no link or ".." leads out of the tree.
  const Fd place{sys::open(AT_FDCWD, path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
  struct stat status {};
  if (!place || read_link(descriptor_path(place.get()).c_str()) != path || sys::fstat(place.get(), status) != 0 ||
      !is_version(status, request.status))
    return reply_with(Outcome::refused);
  const Fd file{sys::open(AT_FDCWD, descriptor_path(place.get()).c_str(), O_RDONLY | O_CLOEXEC)};
  posix_fadvise(file.get(), 0, 0, POSIX_FADV_RANDOM);  // so that it takes one request
  Message reply;
  const int64_t size = std::clamp<int64_t>(status.st_size - request.offset, 0, kMostData);
  const bool is_read = read_at(file.get(), request.offset, size, reply.data) == 0 &&
                       sys::fstat(file.get(), status) == 0 && is_version(status, request.status);
  return is_read ? reply : reply_with(Outcome::refused);
}

Task<Message> Inputs::serve(Message request) {
  Message reply = reply_with(Outcome::held);
  if (request.type == Type::read_input) {
    co_await loop_.call_locally("read", [&] { return reply = read(request), 0; });
    co_return reply;
  }
  if (first_readers_.size() >= kMostInputsRemembered) first_readers_.clear();
  reply.node = first_readers_.try_emplace(hash_bytes(request.data, 0), request.from).first->second;
  co_return reply;
}

}  // namespace sea::peers
