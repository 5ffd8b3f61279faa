#include "uring_flusher/common/holders.h"

#include <algorithm>
#include <set>

#include "support/files.h"

namespace sea::mover {
std::string obstacle_to_moving(const std::vector<Holder>& holders, pid_t carrier, const std::string& library) {
  std::set<std::string> carried;
  for (const Holder& holder : holders) {
    if (holder.process == carrier) carried.insert(holder.locks.begin(), holder.locks.end());
  }
  // Two descriptions' read locks on one range look alike, since they name no process.
  const auto is_carried = [&](const std::string& lock) {
    return carried.contains(lock) && !(lock.starts_with("OFDLCK") && lock.find(" READ ") != std::string::npos);
  };
  for (const Holder& holder : holders) {
    const std::string who = "process " + std::to_string(holder.process);
    if (holder.maps) return who + " has it mapped";
    if (holder.process != carrier && !std::all_of(holder.locks.begin(), holder.locks.end(), is_carried))
      return who + " has it locked";
    if (!is_in_view(holder.process, library)) return who + ", which Sea cannot enter, has it open";
  }
  return {};
}

// They do if a change to the flags of one shows in the other.
bool share_description(int first, int second) {
  const int flags = sys::fcntl(first, F_GETFL);
  if (flags != sys::fcntl(second, F_GETFL) || sys::fcntl(first, F_SETFL, flags ^ O_NONBLOCK) != 0) return false;
  const bool shared = sys::fcntl(second, F_GETFL) != flags;
  sys::fcntl(first, F_SETFL, flags);
  return shared;
}

bool any_shares_description(const std::vector<Holder>& holders, int fd) {
  const int flags = sys::fcntl(fd, F_GETFL);
  return std::any_of(holders.begin(), holders.end(), [&](const Holder& holder) {
    const auto before = read_file(holder.information);
    if (sys::fcntl(fd, F_SETFL, flags ^ O_NONBLOCK) != 0) return true;
    const bool changed = read_file(holder.information) != before;
    sys::fcntl(fd, F_SETFL, flags);
    return changed || !before;  // it may have passed the descriptor on as it ended
  });
}

Fd open_local(Transaction& tx, Handle<Local> local) {
  const view::TierPath path = view::path_in_tier(tx.table(), local, tx[local.ref].tier, Kind::file);
  const auto open = [&] { return Fd{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC | O_NOATIME)}; };
  Fd file = open();
  struct stat status {};
  if (file.get() != -EACCES || sys::stat(AT_FDCWD, path.c_str(), status) != 0) return file;
  tx.edit(local.ref).true_mode = status.st_mode;
  tx.edit(local.ref).unlocked = true;
  tx.commit();
  sys::chmod(AT_FDCWD, path.c_str(), (status.st_mode & 07777) | S_IRUSR);
  file = open();
  sys::chmod(AT_FDCWD, path.c_str(), status.st_mode & 07777);
  tx.edit(local.ref).unlocked = false;
  return file;
}

WriterProbe::Lease WriterProbe::take_lease(int fd, int type) {
  const int result = sys::fcntl(fd, F_SETLEASE, type);
  return result == 0 ? Lease::granted : result == -EAGAIN ? Lease::refused : Lease::unsupported;
}

bool WriterProbe::has_writer(const Local& local, int fd) {
  constexpr Nanoseconds kScanLife = 200 * kMillisecond;
  const Lease lease = take_lease(fd, F_RDLCK);
  if (lease == Lease::granted) sys::fcntl(fd, F_SETLEASE, F_UNLCK);
  if (lease != Lease::unsupported) return lease == Lease::refused;

  const auto written = [&] {
    const auto found = scanned_.find(key_of(local.real));
    return found != scanned_.end() &&
           std::any_of(found->second.begin(), found->second.end(), [](const Holder& holder) { return holder.writes; });
  };
  // A scan that found no writer holds until the job opens the file again.
  if (scanned_at_ <= local.touched_at || (written() && sys::now() > scanned_at_ + kScanLife)) {
    scanned_at_ = sys::now();
    scanned_ = find_holders(tier_directories(table_), true);
  }
  return written();
}

}  // namespace sea::mover
