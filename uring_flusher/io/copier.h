// Copies a file's bytes from one open file to another.
#pragma once

#include <string>

#include "uring_flusher/io/concurrency.h"
#include "uring_flusher/io/failure.h"
#include "uring_flusher/io/fingerprints.h"
#include "uring_flusher/io/metadata.h"

namespace sea::mover {

// For the result of fsync: a file system that cannot sync has done all that it can.
inline long excuse_unsupported_sync(long result) { return result == -EINVAL ? 0 : result; }
// To the base.
Task<StepResult> write_whole(Loop& loop, int fd, std::string& bytes, off_t offset);
// Blocks. The kernel reports most failures of delayed writes as EIO, a full quota among them. This gets the server's
// own answer, by a direct write past `size`.
long cause_of_lost_write(int fd, off_t size);

class Copier {
 public:
  enum class Source : uint8_t { tier, base };

  struct Options {
    off_t start;  // if not 0, the chunks go one at a time, in order
    Fingerprints* prints;
    bool fills_holes;  // for a target that already has data there
  };

  explicit Copier(Loop& loop, Source source = Source::tier);

  // Copies the first `size` bytes, in chunks leaving a tier's holes as holes. Between chunks it asks `wanted`,
  // and is superseded once that says no, or if the file turns out shorter.
  Task<StepResult> copy(int from, int to, off_t size, FunctionRef<bool()> wanted,
                        Options options = {0, nullptr, false});
  // Large chunks wait while more calls have asked for that than have ended it, which leaves the link to others.
  void yield(bool begins) { begins ? ++yields_ : --yields_; }
  // For bytes that were copied some other way.
  void count(off_t bytes) { bytes_copied_ += bytes; }
  [[nodiscard]] uint64_t bytes_copied() const { return bytes_copied_; }

 private:
  struct Transfer;
  Task<> copy_chunks(Transfer& transfer);
  Task<StepResult> copy_chunk(Transfer& transfer, off_t offset, uint32_t size);

  Loop& loop_;
  Source source_;
  KeyedSemaphore large_buffers_;
  size_t yields_ = 0;
  uint64_t bytes_copied_ = 0;
};

}  // namespace sea::mover
