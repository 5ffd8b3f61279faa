#include "uring_flusher/common/holders.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "support/files.h"
#include "support/processes.h"

namespace sea::mover {
namespace {

bool is_below(std::string_view path, const std::vector<std::string>& directories) {
  return std::any_of(directories.begin(), directories.end(),
                     [&](const std::string& directory) { return is_within(path, directory); });
}

std::vector<std::string> locks_in(const std::string& information) {
  std::vector<std::string> locks;
  std::istringstream lines{read_file(information).value_or("")};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("lock:")) locks.push_back(line.substr(line.find(": ") + 2));
  }
  return locks;
}

void add_descriptors(pid_t process, const std::vector<std::string>& directories, HolderMap& holders) {
  for (const std::string& fd : list_directory(proc_path(process, "/fd"))) {
    const std::string link = proc_path(process, "/fd/" + fd);
    struct stat file {};
    struct stat description {};  // the link's mode is the descriptor's
    if (!is_below(read_link(link), directories) || sys::stat(AT_FDCWD, link.c_str(), file, 0) != 0) continue;
    if (!S_ISREG(file.st_mode) || sys::stat(AT_FDCWD, link.c_str(), description) != 0) continue;
    const std::string information = proc_path(process, "/fdinfo/" + fd);
    holders[key_of(view::Identity::of(file))].push_back(
        {process, (description.st_mode & S_IWUSR) != 0, false, information, locks_in(information)});
  }
}

void add_mappings(pid_t process, const std::vector<std::string>& directories, HolderMap& holders) {
  std::istringstream lines{read_file(proc_path(process, "/maps")).value_or("")};
  for (std::string line; std::getline(lines, line);) {
    const size_t path = line.find('/');
    if (path == std::string::npos || !is_below(std::string_view{line}.substr(path), directories)) continue;
    std::istringstream fields{line};
    std::string range;
    std::string permissions;
    std::string offset;
    unsigned major = 0;
    unsigned minor = 0;
    char colon = 0;
    uint64_t inode = 0;
    fields >> range >> permissions >> offset >> std::hex >> major >> colon >> minor >> std::dec >> inode;
    holders[{makedev(major, minor), inode}].push_back({process, permissions.ends_with('s'), true});
  }
}

}  // namespace

HolderMap find_holders(const std::vector<std::string>& directories, bool with_mappings) {
  constexpr int kMostPasses = 8;
  HolderMap holders;
  std::set<pid_t> seen;
  // A process may hand a descriptor to a new child and close its own while we look, so we look for new ones.
  for (int pass = 0, found = 1; pass < kMostPasses && found > 0; ++pass) {
    found = 0;
    for (const pid_t process : own_processes()) {
      if (!seen.insert(process).second) continue;
      ++found;
      add_descriptors(process, directories, holders);
      if (with_mappings) add_mappings(process, directories, holders);
    }
  }
  return holders;
}

std::vector<std::string> tier_directories(const view::Table& table) {
  std::vector<std::string> directories;
  for (size_t tier = 0; tier < table.settings().tier_count; ++tier)
    directories.emplace_back(table[table.settings().tiers[tier].path]);
  return directories;
}

bool is_in_view(pid_t process, const std::string& library) {
  constexpr int kLooks = 100;
  for (int look = 0; look < kLooks; ++look, sys::sleep(2 * kMillisecond)) {
    const std::string maps = read_file(proc_path(process, "/maps")).value_or("");
    if (maps.find(last_component(library)) != std::string::npos || !is_running(process)) return true;
    // The loader maps a preload library before libc.
    const bool starting = maps.find("/libc.so") == std::string::npos && maps.find("/libc-") == std::string::npos;
    if (!starting || (look > 2 && !maps.empty() && maps.find("/ld-") == std::string::npos)) break;
  }
  return false;
}

const std::vector<Holder>& holders_of(const HolderMap& holders, view::Identity real) {
  static const std::vector<Holder> nobody;
  const auto found = holders.find(key_of(real));
  return found != holders.end() ? found->second : nobody;
}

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
