#include "view/migration/locks.h"

#include <sys/file.h>

#include <utility>

#include "support/pooled.h"
#include "view/base_locks.h"
#include "view/clients.h"
#include "view/migration/descriptor_swap.h"
#include "view/migration/descriptors.h"
#include "view/operations/updates.h"
#include "view/read_cache.h"
#include "view/thread_numbers.h"

namespace sea::view {
namespace {

constexpr int kWholeFile = -1;  // as a command: the lock is flock's

constinit thread_local bool carrying = false;

struct Lock {
  int fd;
  int command;
  bool exclusive;
  off_t start;
  off_t length;
};

struct Locks {
  size_t count = 0;
  bool complete = true;
  std::array<Lock, kMostCarriedLocks> held;

  // From a line of fdinfo: "lock: 1: POSIX ADVISORY WRITE 1234 00:1a:567 1073741824 1073742335".
  void add(int fd, std::string_view line) {
    if (take_word(line) != "lock:") return;
    take_word(line);
    const std::string_view kind = take_word(line);
    take_word(line);
    const bool exclusive = take_word(line) == "WRITE";
    take_word(line);
    take_word(line);
    std::string_view first = take_word(line);
    std::string_view last = take_word(line);
    const auto start = static_cast<off_t>(take_number(first));
    const off_t length = last == "EOF" ? 0 : static_cast<off_t>(take_number(last)) - start + 1;
    complete &= count < held.size() && (kind == "POSIX" || kind == "OFDLCK" || kind == "FLOCK");
    if (complete)
      held[count++] = {fd,
                       kind == "POSIX"    ? F_SETLK
                       : kind == "OFDLCK" ? F_OFD_SETLK
                                          : kWholeFile,
                       exclusive, start, length};
  }

  void read(Identity file) {
    complete &= for_each_descriptor([&](int fd) {
      Identity real;
      if (!quick_identity(fd, real) || real != file) return;
      Text<40> path{"/proc/self/fdinfo/"};
      for_each_line(path.number(fd).c_str(), [&](std::string_view line) { return add(fd, line), true; });
    });
  }
};

// A base that has no locks would have refused the job's too, and there is nobody to tell.
void take(const Lock& lock) {
  if (lock.command == kWholeFile) {
    sys::call(SYS_flock, lock.fd, (lock.exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB);
    return;
  }
  const struct flock range {
    static_cast<short>(lock.exclusive ? F_WRLCK : F_RDLCK), SEEK_SET, lock.start, lock.length, 0
  };
  sys::call(SYS_fcntl, lock.fd, lock.command, &range);
}

}  // namespace

bool holds_locks(Identity file) {
  const Pooled<Locks> locks;
  locks->read(file);
  return locks->count > 0 && locks->complete;
}

LockCarrier::LockCarrier(Table& table) : header_{table.header()} {
  const int32_t process = process_on_node(table);
  header_.carrying_locks.lock();
  header_.lock_carrier = process;
  carrying = true;
}

LockCarrier::~LockCarrier() {
  carrying = false;
  header_.lock_carrier = 0;
  header_.carrying_locks.unlock();
}

// All are read first and taken last, since closing any descriptor of a file drops the process's POSIX locks on it.
void LockCarrier::carry(Identity file, FunctionRef<void()> swap_descriptor) {
  const Pooled<Locks> locks;
  locks->read(file);
  swap_descriptor();
  for (size_t index = 0; index < locks->count; ++index) {
    Identity real;
    if (quick_identity(locks->held[index].fd, real) && real != file) take(locks->held[index]);
  }
}

void release_locks(int fd) {
  const struct flock everything { F_UNLCK, SEEK_SET, 0, 0, 0 };
  sys::call(SYS_flock, fd, LOCK_UN);
  sys::call(SYS_fcntl, fd, F_OFD_SETLK, &everything);
}

long take_lock(Table& table, int fd, FunctionRef<long()> attempt, FunctionRef<bool()> guards_others) {
  note_change_in_place(table);
  if (const Handle<Entry> entry = settle(table, fd, DescriptorUse::lock))
    ask(table, RequestType::report_local_lock, entry);
  const bool is_on_base = leave_to_base_for_lock(table, fd);
  Header& header = table.header();
  for (bool reviewed = false;;) {
    const uint32_t migrations = header.migrations;
    catch_up(table);
    const bool moves_pending = header.migrations_open != 0;
    const long result = attempt();
    if (result >= 0 && header.migrations != migrations) continue;
    if (result >= 0 && is_on_base) header.last_lock_at = sys::now();
    if (result >= 0 && is_on_base && guards_others()) expect_guarded_changes(table);
    if ((result == -EAGAIN || result == -EACCES) && is_on_base) header.base_locks.was_refused = true;
    if (result != -EAGAIN || !moves_pending || std::exchange(reviewed, true)) return result;
    ask(table, RequestType::review_moves);
  }
}

void wait_for_lock_carrier(Table& table) {
  Header& header = table.header();
  if (header.lock_carrier == 0 || carrying) return;
  const SignalsHeld signals;
  header.carrying_locks.lock();
  header.lock_carrier = 0;
  header.carrying_locks.unlock();
}

}  // namespace sea::view
