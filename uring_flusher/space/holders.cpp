#include "uring_flusher/space/holders.h"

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

}  // namespace sea::mover
