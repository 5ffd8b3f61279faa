// Unix sockets live on the base under the very address that the job gave, unless it names the mount directory.
#include <sys/socket.h>
#include <sys/un.h>

#include <utility>

#include "intercept/libc/membership.h"
#include "view/operations/names.h"
#include "view/pass_through.h"

namespace sea::preload {
namespace {

using SocketPath = Text<sizeof(sockaddr_un::sun_path) + 1>;

// Empty for any other kind of address.
SocketPath path_in(const void* address, socklen_t size) {
  constexpr size_t kStart = offsetof(sockaddr_un, sun_path);
  const auto* local = static_cast<const sockaddr_un*>(address);
  if (address == nullptr || size <= kStart || size > sizeof *local || local->sun_family != AF_UNIX || !in_run())
    return {};
  return SocketPath{{local->sun_path, strnlen(local->sun_path, size - kStart)}};
}

Handled prepare_peer(const void* address, socklen_t size) {
  const SocketPath path = path_in(address, size);
  if (path.size() == 0) return std::nullopt;
  const int error =
      view::flush_for_kernel(*current_run(), path.c_str(), view::Follow::yes, view::KernelAccess::to_read).error;
  return error != 0 ? Handled{error} : std::nullopt;
}

// What the kernel must be given in place of the job's address.
class KernelAddress {
 public:
  KernelAddress(const void* given, socklen_t given_size, view::Follow follow = view::Follow::yes)
      : address{static_cast<const sockaddr*>(given)}, size{given_size} {
    if (has_mount()) translate(follow);
  }
  KernelAddress(const KernelAddress&) = delete;
  KernelAddress& operator=(const KernelAddress&) = delete;

  const sockaddr* address;
  socklen_t size;

 private:
  [[gnu::noinline]] void translate(view::Follow follow) {
    const SocketPath given = path_in(address, size);
    const view::KernelPath path{*current_run(), given.c_str(), follow};
    if (!path.differs()) return;
    const size_t length = std::strlen(path.c_str());
    on_base_ = {AF_UNIX};
    std::memcpy(on_base_.sun_path, path.c_str(), std::min(length, sizeof on_base_.sun_path));
    address = reinterpret_cast<const sockaddr*>(&on_base_);
    size = length <= sizeof on_base_.sun_path ? sizeof on_base_ : 0;  // the kernel refuses what does not fit
  }

  sockaddr_un on_base_;
};

Handled bind_in_view(int fd, const sockaddr* address, socklen_t size) {
  const SocketPath path = path_in(address, size);
  if (path.size() == 0) return std::nullopt;
  const view::KernelFlush flushed =
      view::flush_for_kernel(*current_run(), path.c_str(), view::Follow::never, view::KernelAccess::path_only);
  if (flushed.error != 0) return flushed.error;
  if (!flushed.is_managed) return std::nullopt;
  const Handled result = route(
      here(path.c_str()), view::Follow::never,
      [&](view::Location& at) {
        return view::make_special(at, [&](At) { return sys::call(SYS_bind, fd, address, size); });
      },
      [](At) { return std::nullopt; });
  return result == -EEXIST ? -EADDRINUSE : result;
}

}  // namespace

SEA_WRAP(int, bind, (int fd, const sockaddr* address, socklen_t size)) {
  const KernelAddress real{address, size, view::Follow::never};
  return or_next<"bind">(bind_in_view(fd, real.address, real.size), fd, real.address, real.size);
}

SEA_WRAP(int, connect, (int fd, const sockaddr* address, socklen_t size)) {
  const KernelAddress real{address, size};
  return or_next<"connect">(prepare_peer(address, size), fd, real.address, real.size);
}
SEA_ALIAS(__connect, connect);

SEA_WRAP(ssize_t, sendto,
         (int fd, const void* data, size_t length, int flags, const sockaddr* address, socklen_t size)) {
  const KernelAddress real{address, size};
  return or_next<"sendto", ssize_t>(prepare_peer(address, size), fd, data, length, flags, real.address, real.size);
}

SEA_WRAP(ssize_t, sendmsg, (int fd, const msghdr* message, int flags)) {
  if (message == nullptr) return call_next<"sendmsg", ssize_t>(fd, message, flags);
  const KernelAddress real{message->msg_name, message->msg_namelen};
  msghdr sent = *message;
  sent.msg_name = const_cast<sockaddr*>(real.address);
  sent.msg_namelen = real.size;
  return or_next<"sendmsg", ssize_t>(prepare_peer(message->msg_name, message->msg_namelen), fd, &std::as_const(sent),
                                     flags);
}

SEA_WRAP(int, sendmmsg, (int fd, mmsghdr* messages, unsigned count, int flags)) {
  for (unsigned index = 0; messages != nullptr && index < count; ++index)
    prepare_peer(messages[index].msg_hdr.msg_name, messages[index].msg_hdr.msg_namelen);
  return call_next<"sendmmsg">(fd, messages, count, flags);
}

}  // namespace sea::preload
