// Reads parts of the base's files into the page cache. It keeps no copy, so whatever else the job reads is still right.
#pragma once

#include "support/fd.h"
#include "uring_flusher/common/lookups.h"

namespace sea::mover {

// A regular file on the base, open so that the kernel reads no more than is asked. Its size is 0 if it cannot be read.
struct RangeSource {
  Fd file;
  off_t size = 0;

  static Task<RangeSource> open(Context& context, Handle<Entry> entry);
};

class RangeReader {
 public:
  explicit RangeReader(Context& context) : context_{context} {}

  // In the order asked, and never more than `budget` bytes ahead of the files that the job has opened.
  void add(Handle<Entry> entry, std::span<const RuleWord> ranges, int64_t budget);

 private:
  struct Piece {
    off_t offset;
    uint32_t size;
  };

  Task<> work();
  Task<> read_ranges(Handle<Entry> entry, std::span<const RuleWord> ranges);
  bool is_too_far_ahead();

  Context& context_;
  std::deque<std::pair<Handle<Entry>, std::span<const RuleWord>>> queue_;
  std::deque<std::pair<Handle<Entry>, int64_t>> unopened_;
  int64_t budget_ = 0;
  size_t workers_ = 0;
};

}  // namespace sea::mover
