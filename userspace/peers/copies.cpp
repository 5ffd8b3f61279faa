#include "peers/copies.h"

#include <dirent.h>

#include <algorithm>

#include "peers/table_paths.h"
#include "support/files.h"
#include "table/inode_map.h"
#include "view/peers.h"
#include "view/space.h"

namespace sea::peers {
namespace {

// The job has been told of the copy, and must have time to open it.
constexpr Nanoseconds kKeptAtLeast = kSecond;

int64_t room_for(const FileStatus& status) { return std::min(status.blocks * 512, status.size + 4096); }

}  // namespace

Copies::Copy* Copies::find(const std::string& path) {
  const auto copy = copies_.find(path);
  if (copy == copies_.end() || copy->second.file) return nullptr;
  copy->second.used_at = sys::now();
  return &copy->second;
}

bool Copies::begin(const std::string& path, const FileStatus& status) {
  drop(path);
  std::optional<uint8_t> tier = view::tier_with_room(table_, room_for(status));
  if (!tier) tidy(room_for(status)), tier = view::tier_with_room(table_, room_for(status));
  if (!tier) return false;
  const view::TierPath place = view::path_of_copy(table_, *tier, ++last_number_);
  Fd file{sys::open(AT_FDCWD, place.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  if (!file) return false;
  const bool is_sized = sys::call(SYS_ftruncate, file.get(), status.size) == 0;
  copies_.emplace(path, Copy{last_number_, *tier, status, std::move(file)});
  bytes_[*tier] += room_for(status);
  view::Transaction{table_}.edit_state().used[*tier] += room_for(status);
  if (!is_sized) drop(path);
  return is_sized;
}

// What is all zeros stays a hole.
bool Copies::write(const std::string& path, int64_t offset, std::string_view bytes) {
  const Copy& copy = copies_.at(path);
  if (std::ssize(bytes) != std::clamp<int64_t>(copy.status.size - offset, 0, kMostData)) return false;
  return bytes.find_first_not_of('\0') == std::string_view::npos ||
         sys::call(SYS_pwrite64, copy.file.get(), bytes.data(), bytes.size(), offset) == std::ssize(bytes);
}

bool Copies::read(const std::string& path, int64_t offset, int64_t size, std::string& bytes) const {
  const auto copy = copies_.find(path);
  return copy != copies_.end() && read_at(copy->second.file.get(), offset, size, bytes) == 0 &&
         std::ssize(bytes) == size;
}

void Copies::end(const std::string& path, bool is_whole) {
  Copy& copy = copies_.at(path);
  const Fd file = std::move(copy.file);
  const std::array times{to_timespec(copy.status.atime), to_timespec(copy.status.mtime)};
  struct stat real {};
  sys::call(SYS_fchown, file.get(), -1, copy.status.group);
  if (!is_whole || sys::call(SYS_fchmod, file.get(), copy.status.mode & 07777) != 0 ||
      sys::call(SYS_utimensat, file.get(), nullptr, times.data(), 0) != 0 || sys::fstat(file.get(), real) != 0)
    return drop(path);
  const Handle<Entry> parent = directory_at(table_, directory_of(path));
  const std::string name = name_of(path);
  view::Transaction tx{table_};
  if (!view::is_live_directory(table_, parent) || !tx.admit()) return;
  // The mark keeps the entry, for changes that the job makes through a descriptor.
  const view::Ref<Entry> entry = view::find_or_add(tx, parent.ref, name);
  if (!tx[entry].local && tx[entry].hold == view::Hold::none) {
    tx.edit(entry).elsewhere = view::Elsewhere::present;
    tx.edit(entry).listed_type = DT_REG;
  }
  copy.real = view::Identity::of(real);
  view::InodeMapping& mapping = view::edit_mapping(tx, copy.real);
  mapping.is_peer_copy = true;
  mapping.entry = table_.handle(entry);
  mapping.base = view::base_of(table_, entry) % view::kMaxBases;
  mapping.shown_inode = copy.status.inode;
  const Nanoseconds mtime = to_nanoseconds(real.st_mtim);
  view::show_times(tx, copy.real, {mtime, mtime, to_nanoseconds(real.st_ctim), copy.status.ctime, copy.status.atime});
}

view::TierPath Copies::release(const std::string& path) {
  const Copy copy = std::move(copies_.extract(path).mapped());
  bytes_[copy.tier] -= room_for(copy.status);
  view::Transaction tx{table_};
  tx.edit_state().used[copy.tier] -= room_for(copy.status);
  if (const view::Ref<view::InodeMapping> mapping = view::find_mapping(table_, copy.real); tx[mapping].is_peer_copy) {
    const uint64_t device = table_.settings().bases[tx[mapping].base].device;
    tx.edit(mapping).shown_inode = copy.real.inode;
    view::remove_mapping(tx, copy.real);
    view::record_orphan(tx, copy.real, {device, copy.status.inode});
  }
  return view::path_of_copy(table_, copy.tier, copy.number);
}

void Copies::drop(const std::string& path) {
  if (copies_.contains(path)) sys::unlink(AT_FDCWD, release(path).c_str());
}

void Copies::tidy(int64_t room_wanted) {
  for (size_t tier = 0; tier < table_.settings().tier_count; ++tier) {
    if (bytes_[tier] == 0) continue;
    const int64_t budget = table_.header().budget[tier];
    int64_t excess = std::max(bytes_[tier] - budget / 4, room_wanted + budget / 8 - view::room_in(table_, tier));
    if (excess <= 0) continue;
    std::vector<std::pair<Nanoseconds, std::string>> idle;
    for (const auto& [path, copy] : copies_) {
      if (copy.tier == tier && !copy.file && !copy.is_reserved &&
          (room_wanted > 0 || copy.used_at < sys::now() - kKeptAtLeast))
        idle.emplace_back(copy.used_at, path);
    }
    std::ranges::sort(idle);
    for (auto next = idle.begin(); next != idle.end() && excess > 0; ++next) {
      excess -= room_for(copies_.at(next->second).status);
      drop(next->second);
    }
  }
}

}  // namespace sea::peers
