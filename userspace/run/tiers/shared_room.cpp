#include "run/tiers/shared_room.h"

#include <fcntl.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "support/path.h"

namespace sea::run {
namespace {

// An offset is the room's number, then the run's, and then mebibytes.
constexpr int kRoomBits = 14;
constexpr int kRunBits = 22;
constexpr int kUseBits = 26;
constexpr int64_t kUnit = 1 << 20;
constexpr size_t kMostOthers = 1024;

struct flock range(short type, off_t start, off_t length) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
}

}  // namespace

int64_t fair_part(int64_t room, int64_t own, std::span<const int64_t> others) {
  const auto runs = static_cast<int64_t>(others.size()) + 1;
  const auto wish_of = [&](int64_t used) { return 2 * used + room / (4 * runs); };
  std::vector<int64_t> wishes{wish_of(own)};
  std::ranges::transform(others, std::back_inserter(wishes), wish_of);
  std::ranges::sort(wishes);
  for (int64_t left = room, waiting = runs; const int64_t wish : wishes) {
    if (wish > left / waiting) return std::min(wish_of(own), left / waiting);
    left -= wish;
    if (--waiting == 0) return wish_of(own) + left / runs;
  }
  return room;
}

SharedRoom::SharedRoom(const TierChoice& tier) : tier_{tier} {
  struct stat status {};
  if ((tier.sized_by_user && !tier.is_size_shared) || sys::stat(AT_FDCWD, tier.path.c_str(), status) != 0) return;
  root_ = Fd{sys::open(AT_FDCWD, (variable("SEA_SYSTEM_ROOT") + "/").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  // A size is for one directory. Without one, the room is the device's, which each job may see at a path of its own.
  const std::string room =
      std::to_string(status.st_dev) + (tier.is_size_shared ? ':' + std::to_string(status.st_ino) : "");
  room_start_ = static_cast<off_t>(hash_bytes(room, 0) % (1 << kRoomBits)) << (kRunBits + kUseBits);
  own_start_ = room_start_ + (static_cast<off_t>(std::random_device{}() % (1 << kRunBits)) << kUseBits);
}

void SharedRoom::tell(int64_t used) const {
  const off_t length = 1 + std::clamp<off_t>((used + kUnit - 1) / kUnit, 0, (1 << kUseBits) - 2);
  auto kept = range(F_RDLCK, own_start_, length);
  auto rest = range(F_UNLCK, own_start_ + length, (1 << kUseBits) - length);
  fcntl(root_.get(), F_OFD_SETLK, &kept);
  fcntl(root_.get(), F_OFD_SETLK, &rest);
}

// The kernel names any one lock in a range, so the parts on both sides of that are left to search.
void SharedRoom::find_others(off_t start, off_t end, std::vector<int64_t>& found) const {
  auto other = range(F_WRLCK, start, end - start);
  if (start >= end || found.size() == kMostOthers || fcntl(root_.get(), F_OFD_GETLK, &other) != 0 ||
      other.l_type == F_UNLCK || other.l_len == 0 || other.l_len > 1 << kUseBits)
    return;
  found.push_back((other.l_len - 1) * kUnit);
  find_others(start, other.l_start, found);
  find_others(other.l_start + other.l_len, end, found);
}

int64_t SharedRoom::budget(int64_t used) {
  if (!root_) return tier_.budget;
  tell(used);
  std::vector<int64_t> others;
  find_others(room_start_, room_start_ + (off_t{1} << (kRunBits + kUseBits)), others);
  has_met_others_ |= !others.empty();
  if (tier_.is_size_shared) return fair_part(tier_.budget, used, others);
  std::optional<FileSystem> device = file_system_at(tier_.path);
  if (!device || device->size == 0) return tier_.budget;
  device->free = std::min(device->size, std::accumulate(others.begin(), others.end(), device->free + used));
  const int64_t part = fair_part(room_on_device(*device), used, others);
  // A disk's room comes back as other runs end. In memory, the job's own limit has had a say too.
  return device->medium == Medium::memory ? std::min(part, tier_.budget) : part;
}

}  // namespace sea::run
