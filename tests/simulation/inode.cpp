#include "inode.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace sea::simulation {
namespace {

constexpr size_t kLargestMappedFile = 64 << 20;
constexpr size_t kMostMappedFiles = 32;

// Kept for the next schedule, since fresh pages cost far more than clearing used ones.
struct MappingPool {
  char* start = static_cast<char*>(mmap(nullptr, kMostMappedFiles* kLargestMappedFile, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::vector<char*> spare;
  size_t used = 0;
} pool;

}  // namespace

Contents::~Contents() {
  if (mapping_ == nullptr) return;
  resize(0);
  pool.spare.push_back(mapping_);
}

size_t Contents::read(size_t offset, char* out, size_t size) const {
  if (offset >= size_) return 0;
  size = std::min(size, size_ - offset);
  const std::string_view stored = mapping_ != nullptr ? std::string_view{mapping_, size_} : start_;
  const size_t copied = offset < stored.size() ? stored.copy(out, size, offset) : 0;
  std::memset(out + copied, 0, size - copied);
  return size;
}

std::string Contents::text() const {
  std::string all(size_, '\0');
  read(0, all.data(), size_);
  return all;
}

void Contents::write(size_t offset, std::string_view bytes) {
  const size_t end = offset + bytes.size();
  size_ = std::max(size_, end);
  if (mapping_ == nullptr && start_.size() < end) start_.resize(end);
  bytes.copy((mapping_ != nullptr ? mapping_ : start_.data()) + offset, bytes.size());
}

void Contents::resize(size_t size) {
  if (mapping_ != nullptr && size < size_) std::memset(mapping_ + size, 0, size_ - size);
  if (size < start_.size()) start_.resize(size);
  size_ = size;
}

char* Contents::map() {
  if (mapping_ != nullptr) return mapping_;
  if (pool.spare.empty()) {
    if (pool.start == MAP_FAILED || pool.used == kMostMappedFiles) std::abort();
    pool.spare.push_back(pool.start + pool.used++ * kLargestMappedFile);
  }
  mapping_ = pool.spare.back();
  pool.spare.pop_back();
  start_.copy(mapping_, start_.size());
  start_.clear();
  return mapping_;
}

bool Contents::is_mapped(const void* address) {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(pool.start) <
         pool.used * kLargestMappedFile;
}

Inode* Inode::find(std::string_view child) const {
  const auto found = names.find(child);
  return found != names.end() ? found->second.inode : nullptr;
}

std::string Inode::path() const { return parent != nullptr ? parent->path() + '/' + name : ""; }

struct stat Inode::status() const {
  constexpr size_t kBlock = 4096;
  struct stat status {};
  status.st_dev = static_cast<dev_t>(device);
  status.st_ino = number;
  status.st_mode = mode;
  status.st_nlink = links;
  if (is_directory() && links > 0) {
    status.st_nlink = 2;
    for (const auto& child : names) status.st_nlink += child.second.inode->is_directory() ? 1 : 0;
  }
  status.st_uid = status.st_gid = kUser;
  status.st_size = static_cast<off_t>(is_directory() ? kBlock : contents.size());
  status.st_blksize = kBlock;
  status.st_blocks = static_cast<blkcnt_t>((status.st_size + kBlock - 1) / kBlock * (kBlock / 512));
  status.st_atim = to_timespec(atime);
  status.st_mtim = to_timespec(mtime);
  status.st_ctim = to_timespec(ctime);
  return status;
}

}  // namespace sea::simulation
