// Remembers what was sent of a file, so that a later copy can tell for certain that the file has only grown.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <map>
#include <string_view>

namespace sea::mover {

class Fingerprints {
 public:
  // For the very bytes that were sent, since the job may be changing the file meanwhile.
  void add(off_t offset, std::string_view bytes);
  // Blocks. Whether the file's first `size` bytes are still those, with zeros wherever nothing was sent.
  // It also joins small pieces, of which a log gains one with each flush.
  [[nodiscard]] bool match(int fd, off_t size);

 private:
  struct Piece {
    size_t size;
    std::array<uint64_t, 2> hash;
  };
  std::map<off_t, Piece> pieces_;
};

}  // namespace sea::mover
