// Reads into the page cache the parts of a mapped file on the base that the job keeps waiting for. A mapping cannot be
// moved to a copy, and only eBPF can tell of its misses.
#pragma once

#include <deque>

#include "uring_flusher/prefetch/fetcher.h"
#include "uring_flusher/prefetch/miss_density.h"

namespace sea::mover {

class MappingReader {
 public:
  MappingReader(Context& context, const Fetcher& fetcher) : context_{context}, fetcher_{fetcher} {}

  void note_miss(Handle<Entry> entry, int64_t offset);

 private:
  struct MappedFile {
    MissDensity density;
    std::deque<int64_t> pieces;  // that are yet to be read
    Nanoseconds missed_at = 0;
    bool is_being_read = false;
  };

  Task<> read(Handle<Entry> entry);

  Context& context_;
  const Fetcher& fetcher_;
  std::map<uint32_t, MappedFile> files_;  // by their entries' serials
};

}  // namespace sea::mover
