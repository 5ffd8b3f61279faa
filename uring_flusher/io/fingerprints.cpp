#include "uring_flusher/io/fingerprints.h"

#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <string>

#include "support/sys.h"

namespace sea::mover {
namespace {

std::array<uint64_t, 2> long_hash_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

bool is_hole(int fd, off_t start, off_t end) {
  if (start >= end) return true;
  const long data = sys::seek(fd, start, SEEK_DATA);
  return data == -ENXIO || data >= end;
}

}  // namespace

void Fingerprints::add(off_t offset, std::string_view bytes) { pieces_[offset] = {bytes.size(), long_hash_of(bytes)}; }

bool Fingerprints::match(int fd, off_t size) {
  constexpr size_t kLargestJoined = 1 << 20;
  std::string bytes;
  off_t checked = 0;
  for (auto first = pieces_.begin(); first != pieces_.end();) {
    const off_t start = first->first;
    size_t joined = first->second.size;
    auto end = std::next(first);
    for (; end != pieces_.end() && end->first == start + static_cast<off_t>(joined) &&
           joined + end->second.size <= kLargestJoined;
         ++end)
      joined += end->second.size;
    bytes.resize(joined);
    const auto is_same = [&](const auto& piece) {
      return long_hash_of(std::string_view{bytes}.substr(piece.first - start, piece.second.size)) == piece.second.hash;
    };
    if (!is_hole(fd, checked, start) ||
        sys::call(SYS_pread64, fd, bytes.data(), joined, start) != static_cast<long>(joined) ||
        !std::all_of(first, end, is_same))
      return false;
    if (joined != first->second.size) add(start, bytes);
    first = pieces_.erase(std::next(first), end);
    checked = start + static_cast<off_t>(joined);
  }
  return is_hole(fd, checked, size);
}

}  // namespace sea::mover
