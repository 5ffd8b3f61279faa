#include "uring_flusher/io/page_cache.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "support/path.h"
#include "support/sys.h"

namespace sea::mover {

std::vector<bool> cached_pages(int fd, off_t start, off_t end) {
  if (end <= start) return {};
  const auto size = static_cast<size_t>(end - start);
  void* mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, start);
  if (mapping == MAP_FAILED) return {};
  std::vector<unsigned char> states((size - 1) / getpagesize() + 1);
  if (mincore(mapping, size, states.data()) != 0) states.clear();
  munmap(mapping, size);
  std::vector<bool> pages(states.size());
  for (size_t index = 0; index < states.size(); ++index) pages[index] = (states[index] & 1) != 0;
  return pages;
}

bool shows_cached_pages(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 && (status.st_uid == geteuid() || access(descriptor_path(fd).c_str(), W_OK) == 0);
}

bool is_known_uncached(int fd, off_t size) {
  constexpr off_t kLongestSample = 256 << 20;
  const off_t start = std::max<off_t>(size - kLongestSample, 0) / getpagesize() * getpagesize();
  const std::vector<bool> pages = cached_pages(fd, start, size);
  return std::ranges::count(pages, true) < std::ssize(pages) / 4;
}

void request_pages(int fd, off_t start, off_t end) {
  // Linux cuts each call down to the mount's read-ahead, which is this by default.
  constexpr off_t kPiece = 128 << 10;
  for (; start < end; start += kPiece) posix_fadvise(fd, start, std::min(kPiece, end - start), POSIX_FADV_WILLNEED);
}

}  // namespace sea::mover
