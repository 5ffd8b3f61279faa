#include "view/relocation.h"

#include <dirent.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#include <algorithm>

#include "support/fd.h"
#include "view/actors.h"
#include "view/identity.h"
#include "view/room.h"

namespace sea::view {
namespace {

constinit std::atomic<pid_t> state_owner{0};
// After a plea that could not be met, there is no point in asking again at once.
constinit std::atomic<Nanoseconds> quiet_until{0};

// A plain fstat makes NFS write out the file's dirty pages.
bool quick_identity(int fd, Identity& out) {
  struct statx extended {};
  const long result = sys::call(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &extended);
  out = {makedev(extended.stx_dev_major, extended.stx_dev_minor), extended.stx_ino};
  if (result == 0 || result == -EBADF) return result == 0;
  struct stat status {};
  if (sys::fstat(fd, status) != 0) return false;
  out = Identity::of(status);
  return true;
}

Move move_of(Table& table, int fd) {
  Identity real;
  if (!quick_identity(fd, real) || !may_have_alias(table, real.device)) return Move::none;
  return table.read([&] { return table[find_alias(table, real)].move; });
}

Fd replacement_for(Table& table, int fd) {
  const Fd socket{sys::status(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (!socket || reach_socket(table, SYS_connect, socket.get()) != 0 || send_descriptor(socket.get(), fd) < 0)
    return Fd{};
  return Fd{receive_descriptor(socket.get())};
}

void trade(Table& table, int fd) {
  for (Move move = move_of(table, fd); move != Move::none; move = move_of(table, fd)) {
    if (move == Move::under_way) {
      sys::sleep(kMillisecond);
      if (ensure_mover(table)) continue;
      return;
    }
    Fd replacement = replacement_for(table, fd);
    // With its mover dead, the descriptor is better broken than left writing where nobody will look.
    if (!replacement) replacement = Fd{sys::open(AT_FDCWD, "/", O_PATH | O_CLOEXEC)};
    if (!replacement) return;
    if (move_of(table, fd) != Move::done) continue;  // another thread was quicker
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

// Bytes that the file's tier could still give it.
int64_t room_for(Table& table, int tier, const struct stat& status) {
  const Handle<Local> local = find_local(table, Identity::of(status));
  Transaction tx{table};
  if (table.alive(local)) charge(tx, local.ref, status);
  // A file with no name is on nobody's account.
  return std::min(room_in(table, tier),
                  table.header().budget[tier] - table.state().used[tier] - (local ? 0 : status.st_blocks * 512));
}

}  // namespace

void claim_process_state() { state_owner = sys::process_id(); }
bool owns_process_state() { return state_owner == sys::process_id(); }

void trade_moved_descriptors(Table& table) {
  const uint32_t count = table.header().relocations;
  if (table.header().stale_copies != 0) {
    const SignalsHeld signals;
    const Fd list{sys::open(AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (!list) return;
    alignas(dirent64) std::array<char, 1024> records;
    for (long size = 0; (size = sys::call(SYS_getdents64, list.get(), records.data(), records.size())) > 0;) {
      for (long at = 0; at < size;) {
        const auto& record = *reinterpret_cast<const dirent64*>(&records[at]);
        at += record.d_reclen;
        std::string_view name = record.d_name;
        if (name[0] != '.') trade(table, static_cast<int>(take_number(name)));
      }
    }
  }
  if (owns_process_state()) relocations_seen = count;
}

int tier_of_descriptor(Table& table, int fd, struct stat& status) {
  const Settings& settings = table.settings();
  Identity real;
  if (!quick_identity(fd, real)) return -1;
  const auto* tier = std::find_if(settings.tiers.begin(), settings.tiers.begin() + settings.tier_count,
                                  [&](const Tier& candidate) { return candidate.device == real.device; });
  if (tier == settings.tiers.begin() + settings.tier_count || sys::fstat(fd, status) != 0 || !S_ISREG(status.st_mode))
    return -1;
  if (const Handle<Local> local = find_local(table, real)) return table[local.ref].tier % kMaxTiers;
  struct stat shown = status;
  return status.st_nlink == 0 && present(table, shown) ? static_cast<int>(tier - settings.tiers.begin()) : -1;
}

bool make_room_for(Table& table, int fd, int64_t bytes, Urgency urgency) {
  struct stat status {};
  const int tier = tier_of_descriptor(table, fd, status);
  if (tier < 0) return false;
  constexpr int64_t kTooSmallToMatter = 256 << 10;  // the tier's margin covers it
  const bool fits = room_for(table, tier, status) >= bytes || status.st_blocks * 512 + bytes < kTooSmallToMatter;
  if (urgency == Urgency::foreseen && (fits || sys::now() < quiet_until)) return fits;
  Text<64> path{"/proc/"};
  path.number(sys::process_id()) << "/fd/";
  path.number(fd);
  // A negative amount tells the mover that the job is about to see an error.
  const int error = ask(table, Request::outgrow, {}, urgency == Urgency::refused ? -bytes - 1 : bytes, path.view());
  if (error != 0) quiet_until = sys::now() + kSecond;
  catch_up(table);
  return error == 0;
}

void prepare_mapping(Table& table, int fd, int64_t end, bool writable) {
  struct stat status {};
  if (tier_of_descriptor(table, fd, status) < 0) return;
  const int64_t unfilled = std::min<int64_t>(end, status.st_size) - status.st_blocks * 512;
  const Handle<Local> before = find_local(table, Identity::of(status));
  if (writable && unfilled > 0 && !(before && table[before.ref].charged >= status.st_size)) {
    make_room_for(table, fd, unfilled, Urgency::foreseen);
    if (tier_of_descriptor(table, fd, status) < 0) return;
  }
  const Handle<Local> local = find_local(table, Identity::of(status));
  if (!local || (!writable && table[local.ref].ever_mapped)) return;
  Transaction tx{table};
  if (!table.alive(local)) return;
  Local& mapped = tx.edit(local.ref);
  mapped.ever_mapped = true;
  mapped.mapped |= writable;
  charge(tx, local.ref, status);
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
  if (size <= 0 || one.message.msg_controllen < CMSG_LEN(sizeof(int))) return size < 0 ? size : -EPIPE;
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
