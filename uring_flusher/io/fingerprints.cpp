#include "uring_flusher/io/fingerprints.h"

#include <unistd.h>
#include <xxhash.h>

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

bool Fingerprints::match(int fd, off_t size) const {
  std::string bytes;
  off_t checked = 0;
  for (const auto& [offset, piece] : pieces_) {
    bytes.resize(piece.size);
    if (!is_hole(fd, checked, offset) ||
        sys::call(SYS_pread64, fd, bytes.data(), bytes.size(), offset) != static_cast<long>(bytes.size()) ||
        long_hash_of(bytes) != piece.hash)
      return false;
    checked = offset + static_cast<off_t>(piece.size);
  }
  return is_hole(fd, checked, size);
}

}  // namespace sea::mover
