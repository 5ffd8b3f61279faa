// Decides, from where a mapping's page misses fall, which parts of its file are worth reading whole.
//
// A miss costs a round trip, in which the link could carry some hundreds of kilobytes. So a part is read once its
// misses have cost a good share of what reading it would: a job that goes on gains the rest, and one that stops has
// lost a bounded amount. Parts are aligned and of every power of two, so a hot corner of a huge file is found as well.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

namespace sea::mover {

class MissDensity {
 public:
  static constexpr int64_t kPiece = 1 << 20;

  // Gives the offsets of the pieces that have become worth reading, from the miss onwards and then those before it.
  // No part is larger than `most_bytes`, and no piece is given twice.
  std::vector<int64_t> note_miss(int64_t offset, int64_t file_size, int64_t most_bytes) {
    std::vector<int64_t> pieces;
    if (offset < 0 || offset >= file_size || given_.contains(offset / kPiece * kPiece)) return pieces;
    int64_t first = 0;
    int64_t end = 0;
    for (int64_t size = kSmallestPart;; size *= 2) {
      const int64_t start = offset / size * size;
      const int64_t length = std::min(size, file_size - start);
      if (length > most_bytes) break;
      if (++misses_[{size, start}] >= std::max(kFewestMisses, length / kBytesForEachMiss))
        first = start, end = start + length;
      if (size >= file_size) break;
    }
    for (int64_t piece = first; piece < end; piece += kPiece) {
      if (given_.insert(piece).second) pieces.push_back(piece);
    }
    std::rotate(pieces.begin(), std::lower_bound(pieces.begin(), pieces.end(), offset - kPiece + 1), pieces.end());
    return pieces;
  }

  // It was not read after all.
  void take_back(int64_t piece) { given_.erase(piece); }

 private:
  static constexpr int64_t kSmallestPart = 8 << 20;
  static constexpr int64_t kBytesForEachMiss = 512 << 10;
  static constexpr int64_t kFewestMisses = 16;

  std::map<std::pair<int64_t, int64_t>, int64_t> misses_;  // by a part's size and start
  std::set<int64_t> given_;
};

}  // namespace sea::mover
