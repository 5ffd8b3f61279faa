#include "view/migration/descriptor_swap.h"

#include <sys/socket.h>

#include <sys/un.h>

#include <algorithm>
#include <utility>

#include "support/backoff.h"
#include "support/fd.h"
#include "table/inode_map.h"
#include "view/clients.h"
#include "view/migration/descriptors.h"
#include "view/migration/locks.h"
#include "view/operations/open.h"
#include "view/thread_numbers.h"

namespace sea::view {
namespace {

// The signal for a description's I/O events is shared by all who hold it, and means nothing for a plain file.
constexpr int kSwappedMark = SIGURG;

constinit thread_local bool swapping = false;

Move move_of(Table& table, int fd) {
  Identity real;
  if (!quick_identity(fd, real) || !may_have_mapping(table, real.device)) return Move::none;
  return table.read([&] { return table[find_mapping(table, real)].move; });
}

Fd ask_for_replacement(Table& table, int fd) {
  Fd socket{sys::status(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (!socket) return socket;
  int error = reach_socket(table, SYS_connect, socket.get());
  if (error == 0) error = send_descriptor(socket.get(), fd);
  return Fd{error < 0 ? error : receive_descriptor(socket.get())};
}

// A description of its own would part this process from any who share the old one, and another thread could take the
// number while it is free.
bool may_open_by_name(Table& table, int fd) {
  constexpr nlink_t kLinksOfOneThread = 3;
  Identity real;
  struct stat threads {};
  const int32_t process = process_on_node(table);
  return process != 0 && quick_identity(fd, real) &&
         table.read([&] { return table[find_mapping(table, real)].sole_holder; }) == process && !has_been_swapped(fd) &&
         sys::stat(AT_FDCWD, "/proc/self/task", threads) == 0 && threads.st_nlink == kLinksOfOneThread;
}

// A mover that has died is replaced, and its successor needs a moment before it listens. Other threads may close
// descriptors meanwhile.
Fd replacement_for(Table& table, int fd) {
  for (Backoff backoff{kMillisecond, 100 * kMillisecond, 5 * kSecond};;) {
    Fd replacement = with_spare_descriptors([&] { return ask_for_replacement(table, fd); });
    if (move_of(table, fd) != Move::done) return replacement;
    if (replacement) sys::fcntl(fd, F_SETSIG, kSwappedMark);
    if (replacement.get() == -EMFILE && may_open_by_name(table, fd)) return replacement;
    if (replacement || replacement.get() == -ENOMSG || !ensure_mover(table) || !backoff.wait()) return replacement;
  }
}

// The descriptor is better broken than left writing where nobody will look.
Fd dead_end() { return Fd{sys::open(AT_FDCWD, "/", O_PATH | O_CLOEXEC)}; }

bool put_in_place(Fd replacement, int fd, int descriptor_flags) {
  if (replacement.get() == fd) return sys::fcntl(replacement.release(), F_SETFD, descriptor_flags) == 0;
  return sys::call(SYS_dup3, replacement.get(), fd, (descriptor_flags & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0) == fd;
}

// An exchange with the mover takes two free descriptors, and this takes none.
bool open_by_name(Table& table, int fd) {
  Identity real;
  quick_identity(fd, real);
  const Pooled<PathText> path;
  const uint64_t inode = table.read([&] {
    const InodeMapping& moved = table[find_mapping(table, real)];
    path->resize(0);
    if (table.alive(moved.entry)) path_of(table, moved.entry.ref, {}, From::root, *path);
    return moved.shown_inode;
  });
  const int flags = sys::fcntl(fd, F_GETFL) & kCarriedFlags;
  const int descriptor_flags = sys::fcntl(fd, F_GETFD);
  const long offset = sys::seek(fd, 0, SEEK_CUR);
  sys::fcntl(fd, F_SETSIG, kSwappedMark);
  sys::close(fd);
  Fd file{static_cast<int>(with_location(table, {AT_FDCWD, path->c_str()}, Follow::no, [&](Location& at) {
    return at.managed ? open(at, flags | O_NOFOLLOW | O_CLOEXEC, 0) : Result{-ENOENT};
  }))};
  struct stat status {};
  if (file && sys::fstat(file.get(), status) == 0) present(table, status);
  const bool is_that_file = file && status.st_ino == inode;
  if (is_that_file && offset > 0) sys::seek(file.get(), offset, SEEK_SET);
  if (!is_that_file) file = Fd{};
  return put_in_place(is_that_file ? std::move(file) : dead_end(), fd, descriptor_flags) && is_that_file;
}

// False if the descriptor could not follow its file.
bool swap_descriptor(Table& table, int fd) {
  for (Move move = move_of(table, fd); move != Move::none; move = move_of(table, fd)) {
    if (move == Move::under_way) {
      sys::sleep(kMillisecond);
      if (ensure_mover(table)) continue;
      return true;
    }
    wait_for_lock_carrier(table);
    Fd replacement = replacement_for(table, fd);
    if (move_of(table, fd) != Move::done) continue;  // another thread was quicker
    if (replacement.get() == -EMFILE && may_open_by_name(table, fd)) {
      if (open_by_name(table, fd)) continue;
      return false;
    }
    // The mover hangs up when it is the one that lacks descriptors.
    const bool has_none_free = replacement.get() == -EMFILE || replacement.get() == -EPIPE;
    if (!replacement) replacement = dead_end();
    if (replacement) release_locks(fd);
    if (!put_in_place(std::move(replacement), fd, sys::fcntl(fd, F_GETFD)) || has_none_free) return false;
  }
  return true;
}

void swap_or_report(Table& table, int fd) {
  const SignalsHeld signals;
  swapping = true;
  if (!swap_descriptor(table, fd))
    send_request(table, {RequestType::report_stranded}, path_for_mover(table, fd).view());
  swapping = false;
}

// False if /proc cannot be read.
bool swap_all(Table& table) {
  const SignalsHeld signals;
  return for_each_descriptor([&](int fd) { swap_or_report(table, fd); });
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

}  // namespace

// libc gives a list of robust locks to every thread and to a child of fork, and the kernel passes none on.
bool owns_process_state(bool in_doubt) {
  void* list = nullptr;
  size_t size = 0;
  return sys::call(SYS_get_robust_list, 0, &list, &size) == 0 ? list != nullptr : in_doubt;
}

bool has_been_swapped(int fd) { return sys::fcntl(fd, F_GETSIG) == kSwappedMark; }

// This sleeps, which the mover takes for a sign that a later move may go ahead. So it ends only when there is none.
void swap_moved_descriptors(Table& table) {
  if (swapping) return;  // opening a file by its name has led back here
  const Header& header = table.header();
  uint32_t count = 0;
  do {
    count = header.migrations;
    wait_for_lock_carrier(table);
    if (header.migrations_open != 0 && !swap_all(table)) return;
  } while (count != header.migrations);
  if (owns_process_state(header.migrations_open == 0)) migrations_seen = count;
}

void swap_with_locks(Table& table) {
  for_each_descriptor([&](int fd) {
    Identity file;
    if (move_of(table, fd) == Move::none || !quick_identity(fd, file)) return;
    LockCarrier::carry(file, [&] {
      for_each_descriptor([&](int other) {
        if (Identity real; quick_identity(other, real) && real == file) swap_or_report(table, other);
      });
    });
  });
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

Text<64> path_for_mover(Table& table, int fd) {
  Text<64> path{"/proc/"};
  path.number(process_on_node(table)) << "/fd/";
  path.number(fd);
  return path;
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
  if (size > 0 && (one.message.msg_flags & MSG_CTRUNC) != 0) return -EMFILE;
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
