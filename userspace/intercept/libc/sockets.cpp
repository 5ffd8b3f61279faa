// Unix sockets live on the base under the very address that the job gave, unless the kernel would not find them by it.
#include <sys/socket.h>
#include <sys/un.h>

#include <utility>

#include "intercept/libc/calls.h"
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

// Makes the base ready for an address, and holds what the kernel must be given in its place.
class KernelAddress {
 public:
  enum class Use : uint8_t { own, peer };

  KernelAddress(const void* given, socklen_t given_size, Use use = Use::peer)
      : path{path_in(given, given_size)}, address{static_cast<const sockaddr*>(given)}, size{given_size} {
    if (path.size() == 0) return;
    const view::Follow follow = use == Use::own ? view::Follow::never : view::Follow::yes;
    flushed = view::flush_for_kernel(*current_run(), path.c_str(), follow,
                                     use == Use::own ? view::KernelAccess::path_only : view::KernelAccess::to_read);
    if (needs_kernel_path(path.c_str())) translate(follow);
  }
  KernelAddress(const KernelAddress&) = delete;
  KernelAddress& operator=(const KernelAddress&) = delete;

  [[nodiscard]] Handled error() const { return flushed.error != 0 ? Handled{flushed.error} : std::nullopt; }

  SocketPath path;  // as given
  const sockaddr* address;
  socklen_t size;
  view::KernelFlush flushed;

 private:
  [[gnu::noinline]] void translate(view::Follow follow) {
    const view::KernelPath whole{*current_run(), path.c_str(), follow};
    if (!whole.differs()) return;
    SocketPath real{whole.c_str()};
    if (real.overflowed()) {  // an address is short, so it goes through a descriptor of the directory
      const std::string_view text = whole.c_str();
      const Pooled<PathText> parent;
      *parent << before(text, text.rfind('/') + 1);
      directory_ = Fd{sys::open(AT_FDCWD, parent->c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
      real.clear();
      if (directory_) real << descriptor_path(directory_.get()).view() << "/" << last_component(text);
    }
    on_base_ = {AF_UNIX};
    std::memcpy(on_base_.sun_path, real.c_str(), real.size());
    address = reinterpret_cast<const sockaddr*>(&on_base_);
    size = real.size() > 0 && !real.overflowed() ? sizeof on_base_ : 0;  // the kernel refuses what does not fit
  }

  sockaddr_un on_base_;
  Fd directory_;
};

Handled bind_in_view(int fd, const KernelAddress& real) {
  if (real.error() || !real.flushed.is_managed) return real.error();
  const Handled result = route(
      here(real.path.c_str()), view::Follow::never,
      [&](view::Location& at) {
        return view::make_special(at, [&](At) { return sys::call(SYS_bind, fd, real.address, real.size); });
      },
      [](At) { return std::nullopt; });
  return result == -EEXIST ? -EADDRINUSE : result;
}

}  // namespace

Handled calls::use_address(long number, Words word) {
  const msghdr* given = number == SYS_sendmsg ? static_cast<const msghdr*>(word[1]) : nullptr;
  if (number == SYS_sendmsg && given == nullptr) return std::nullopt;
  const size_t position = number == SYS_sendto ? 4 : 1;
  msghdr message = given != nullptr ? *given : msghdr{word[position], word[position + 1]};
  const KernelAddress real{message.msg_name, message.msg_namelen,
                           number == SYS_bind ? KernelAddress::Use::own : KernelAddress::Use::peer};
  if (const Handled result = number == SYS_bind ? bind_in_view(word[0], real) : real.error()) return result;
  if (real.address == message.msg_name) return std::nullopt;
  message.msg_name = const_cast<sockaddr*>(real.address);
  message.msg_namelen = real.size;
  word[position].value = given != nullptr ? sys::word(&message) : sys::word(real.address);
  if (given == nullptr) word[position + 1].value = real.size;
  return sys::dispatch(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}

SEA_WRAP(int, bind, (int fd, const sockaddr* address, socklen_t size)) {
  const KernelAddress real{address, size, KernelAddress::Use::own};
  return or_next<"bind">(bind_in_view(fd, real), fd, real.address, real.size);
}

SEA_WRAP(int, connect, (int fd, const sockaddr* address, socklen_t size)) {
  const KernelAddress real{address, size};
  return or_next<"connect">(real.error(), fd, real.address, real.size);
}
SEA_ALIAS(__connect, connect);

SEA_WRAP(ssize_t, sendto,
         (int fd, const void* data, size_t length, int flags, const sockaddr* address, socklen_t size)) {
  const KernelAddress real{address, size};
  return or_next<"sendto", ssize_t>(real.error(), fd, data, length, flags, real.address, real.size);
}

SEA_WRAP(ssize_t, sendmsg, (int fd, const msghdr* message, int flags)) {
  if (message == nullptr) return call_next<"sendmsg", ssize_t>(fd, message, flags);
  const KernelAddress real{message->msg_name, message->msg_namelen};
  msghdr sent = *message;
  sent.msg_name = const_cast<sockaddr*>(real.address);
  sent.msg_namelen = real.size;
  return or_next<"sendmsg", ssize_t>(real.error(), fd, &std::as_const(sent), flags);
}

SEA_WRAP(int, sendmmsg, (int fd, mmsghdr* messages, unsigned count, int flags)) {
  for (unsigned index = 0; messages != nullptr && index < count; ++index)
    const KernelAddress prepared{messages[index].msg_hdr.msg_name, messages[index].msg_hdr.msg_namelen};
  return call_next<"sendmmsg">(fd, messages, count, flags);
}

}  // namespace sea::preload
