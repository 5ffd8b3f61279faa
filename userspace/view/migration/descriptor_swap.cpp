#include "view/migration/descriptor_swap.h"

#include <sys/socket.h>

#include <sys/un.h>

#include <algorithm>
#include <optional>

#include "support/backoff.h"
#include "support/fd.h"
#include "table/inode_map.h"
#include "view/clients.h"
#include "view/migration/descriptors.h"
#include "view/migration/locks.h"
#include "view/space.h"

namespace sea::view {
namespace {

// After a request that could not be met, there is no point in asking again at once.
constinit std::atomic<Nanoseconds> quiet_until{0};

// The signal for a description's I/O events is shared by all who hold it, and means nothing for a plain file.
constexpr int kSwappedMark = SIGURG;

Move move_of(Table& table, int fd) {
  Identity real;
  if (!quick_identity(fd, real) || !may_have_mapping(table, real.device)) return Move::none;
  return table.read([&] { return table[find_mapping(table, real)].move; });
}

Fd ask_for_replacement(Table& table, int fd) {
  const Fd socket{sys::status(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (!socket || reach_socket(table, SYS_connect, socket.get()) != 0 || send_descriptor(socket.get(), fd) < 0)
    return Fd{};
  return Fd{receive_descriptor(socket.get())};
}

// A mover that has died is replaced, and its successor needs a moment before it listens.
Fd replacement_for(Table& table, int fd) {
  for (Backoff backoff{kMillisecond, 100 * kMillisecond, 5 * kSecond};;) {
    Fd replacement = ask_for_replacement(table, fd);
    if (replacement && move_of(table, fd) == Move::done) sys::fcntl(fd, F_SETSIG, kSwappedMark);
    if (replacement || replacement.get() == -ENOMSG || !ensure_mover(table) || !backoff.wait()) return replacement;
  }
}

void swap_descriptor(Table& table, int fd) {
  for (Move move = move_of(table, fd); move != Move::none; move = move_of(table, fd)) {
    if (move == Move::under_way) {
      sys::sleep(kMillisecond);
      if (ensure_mover(table)) continue;
      return;
    }
    wait_for_lock_carrier(table);
    Fd replacement = replacement_for(table, fd);
    // The descriptor is better broken than left writing where nobody will look.
    if (!replacement) replacement = Fd{sys::open(AT_FDCWD, "/", O_PATH | O_CLOEXEC)};
    if (!replacement) return;
    if (move_of(table, fd) != Move::done) continue;  // another thread was quicker
    release_locks(fd);
    sys::call(SYS_dup3, replacement.get(), fd, (sys::fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0);
  }
}

class OneDescriptorMessage {
 public:
  OneDescriptorMessage() {
    message.msg_iov = &part_;
    message.msg_iovlen = 1;
    message.msg_control = control_.data();
    message.msg_controllen = control_.size();
  }
  OneDescriptorMessage(const OneDescriptorMessage&) = delete;
  OneDescriptorMessage& operator=(const OneDescriptorMessage&) = delete;
  cmsghdr& control() { return *reinterpret_cast<cmsghdr*>(control_.data()); }

  msghdr message{};

 private:
  char byte_ = 0;
  iovec part_{&byte_, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_{};
};

bool fits(Table& table, int tier, const struct stat& status, int64_t bytes) {
  constexpr int64_t kTooSmallToMatter = 256 << 10;  // the tier's margin covers it
  const Handle<Local> local = find_local(table, Identity::of(status));
  // A mapped file has paid in advance, and a file with no name is on nobody's account.
  int64_t credit = -status.st_blocks * 512;
  if (Transaction tx{table}; table.alive(local)) {
    charge(tx, local.ref, status);
    credit += tx[local.ref].charged;
  }
  return room_in(table, tier, credit) >= bytes || status.st_blocks * 512 + bytes < kTooSmallToMatter;
}

}  // namespace

// libc gives a list of robust locks to every thread and to a child of fork, and the kernel passes none on.
bool owns_process_state(bool in_doubt) {
  void* list = nullptr;
  size_t size = 0;
  return sys::call(SYS_get_robust_list, 0, &list, &size) == 0 ? list != nullptr : in_doubt;
}

bool has_been_swapped(int fd) { return sys::fcntl(fd, F_GETSIG) == kSwappedMark; }

void swap_moved_descriptors(Table& table) {
  const uint32_t count = table.header().migrations;
  wait_for_lock_carrier(table);
  if (table.header().migrations_open != 0) {
    const SignalsHeld signals;
    if (!for_each_descriptor([&](int fd) { swap_descriptor(table, fd); })) return;
  }
  if (owns_process_state(table.header().migrations_open == 0)) migrations_seen = count;
}

int tier_of_descriptor(Table& table, int fd, struct stat& status) {
  const Settings& settings = table.settings();
  Identity real;
  if (!quick_identity(fd, real)) return -1;
  const auto* tier = std::find_if(settings.tiers.begin(), settings.tiers.begin() + settings.tier_count,
                                  [&](const Tier& candidate) { return candidate.device == real.device; });
  if (tier == settings.tiers.begin() + settings.tier_count || sys::fstat(fd, status) != 0 || !S_ISREG(status.st_mode))
    return -1;
  if (const Handle<Local> local = find_local(table, real)) return static_cast<int>(table[local.ref].tier % kMaxTiers);
  struct stat shown = status;
  return status.st_nlink == 0 && present(table, shown) ? static_cast<int>(tier - settings.tiers.begin()) : -1;
}

bool has_room_for(Table& table, int fd, int64_t bytes) {
  struct stat status {};
  const int tier = tier_of_descriptor(table, fd, status);
  return tier < 0 || fits(table, tier, status, bytes);
}

bool make_room_for(Table& table, int fd, int64_t bytes, SpaceNeed need) {
  struct stat status {};
  const int tier = tier_of_descriptor(table, fd, status);
  if (tier < 0) return false;
  const bool enough = fits(table, tier, status, bytes);
  if (need != SpaceNeed::refused && (enough || (need == SpaceNeed::foreseen && sys::now() < quiet_until)))
    return enough;
  std::optional<LockCarrier> carrier;
  if (holds_locks(Identity::of(status))) carrier.emplace(table);
  Text<64> path{"/proc/"};
  path.number(sys::process_id()) << "/fd/";
  path.number(fd);
  const Request request{
      .type = RequestType::spill_open_file, .bytes = bytes, .was_refused = need == SpaceNeed::refused};
  const int error = send_request(table, request, path.view()).error;
  if (error != 0) quiet_until = sys::now() + kSecond;
  if (carrier) LockCarrier::carry(Identity::of(status), [&] { catch_up(table); });
  carrier.reset();
  catch_up(table);
  return error == 0;
}

int send_descriptor(int socket, int fd) {
  OneDescriptorMessage one;
  one.control().cmsg_len = CMSG_LEN(sizeof fd);
  one.control().cmsg_level = SOL_SOCKET;
  one.control().cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(&one.control()), &fd, sizeof fd);
  return sys::status(SYS_sendmsg, socket, &one.message, MSG_NOSIGNAL);
}

int receive_descriptor(int socket) {
  OneDescriptorMessage one;
  const int size = sys::status(SYS_recvmsg, socket, &one.message, MSG_CMSG_CLOEXEC);
  if (size <= 0 || one.message.msg_controllen < CMSG_LEN(sizeof(int)))
    return size < 0 ? size : size == 0 ? -EPIPE : -ENOMSG;
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(&one.control()), sizeof fd);
  return fd;
}

int reach_socket(const Table& table, long call, int socket) {
  const Fd directory{sys::open(AT_FDCWD, table.directory().data(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
  if (!directory) return directory.get();
  Text<64> path{descriptor_path(directory.get()).view()};
  path << kSocketName;
  sockaddr_un address{AF_UNIX, {}};
  std::memcpy(address.sun_path, path.c_str(), path.size());
  return sys::status(call, socket, &address, sizeof address);
}

}  // namespace sea::view
