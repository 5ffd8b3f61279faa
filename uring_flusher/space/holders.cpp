#include "uring_flusher/space/holders.h"

#include <sys/resource.h>

#include <algorithm>
#include <set>

#include "support/container_paths.h"
#include "support/files.h"
#include "support/processes.h"
#include "view/migration/locks.h"

namespace sea::mover {
namespace {

// A swap takes a socket and the replacement. The process can raise its own limit as far as the hard one.
bool has_spare_descriptors(pid_t process) {
  constexpr rlim_t kForSwap = 2;
  rlimit files{};
  if (sys::call(SYS_prlimit64, process, RLIMIT_NOFILE, nullptr, &files) != 0) return true;
  const auto taken = std::ranges::count_if(list_directory(proc_path(process, "/fd")),
                                           [&](const std::string& fd) { return std::stoul(fd) < files.rlim_max; });
  return static_cast<rlim_t>(taken) + kForSwap <= files.rlim_max;
}

// A lease cannot.
bool can_be_taken_again(const std::string& lock) {
  return lock.starts_with("POSIX") || lock.starts_with("OFDLCK") || lock.starts_with("FLOCK");
}

}  // namespace

const HolderJudge::Abilities& HolderJudge::abilities_of(pid_t process) {
  if (const auto found = known_.find(process); found != known_.end()) return found->second;
  return known_[process] = {is_in_view(process, library_), has_spare_descriptors(process),
                            list_directory(proc_path(process, "/task")).size() == 1};
}

std::string HolderJudge::obstacle_to_moving(const std::vector<Holder>& holders, pid_t carrier, bool may_open_by_name) {
  std::set<std::string> carried;
  size_t to_carry = 0;
  for (const Holder& holder : holders) {
    if (holder.process != carrier) continue;
    carried.insert(holder.locks.begin(), holder.locks.end());
    to_carry += holder.locks.size();
  }
  if (to_carry > view::kMostCarriedLocks || !std::ranges::all_of(carried, can_be_taken_again))
    return "process " + std::to_string(carrier) + " has locks on it that Sea cannot take again";
  // Two descriptions' read locks on one range look alike, since they name no process.
  const auto is_carried = [&](const std::string& lock) {
    return carried.contains(lock) && !(lock.starts_with("OFDLCK") && lock.find(" READ ") != std::string::npos);
  };
  for (const Holder& holder : holders) {
    const std::string who = "process " + std::to_string(holder.process);
    if (holder.maps) return who + " has it mapped";
    if (holder.process != carrier && !std::all_of(holder.locks.begin(), holder.locks.end(), is_carried))
      return who + " has it locked";
    const Abilities& abilities = abilities_of(holder.process);
    if (!abilities.is_in_view) return who + ", which Sea cannot enter, has it open";
    if (!abilities.has_spare_descriptors && !(may_open_by_name && abilities.has_one_thread))
      return who + " has it open, and may open no more files, so raise `ulimit -Hn`";
  }
  return {};
}

std::vector<WrittenFile> files_written_through(const std::string& descriptors, const std::string& directory,
                                               int64_t least) {
  std::vector<WrittenFile> files;
  std::set<ino_t> seen;
  for (const std::string& fd : list_directory(descriptors)) {
    const std::string link = descriptors + fd;
    struct stat description {};  // the link's mode is the descriptor's
    struct stat file {};
    if (sys::stat(AT_FDCWD, link.c_str(), description) != 0 || (description.st_mode & S_IWUSR) == 0 ||
        !is_within(path_on_node(read_link(link)), directory) || sys::stat(AT_FDCWD, link.c_str(), file, 0) != 0)
      continue;
    if (S_ISREG(file.st_mode) && file.st_blocks * 512 >= least && seen.insert(file.st_ino).second)
      files.push_back({link, file.st_blocks * 512});
  }
  std::ranges::stable_sort(files, std::greater{}, &WrittenFile::size);
  return files;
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
