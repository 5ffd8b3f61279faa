// Fetches what the job will probably open next: lists directories for schedule::ReadStreams, and acts on its advice.
#pragma once

#include "policies/schedule/read_streams.h"
#include "uring_flusher/prefetch/copy_keeper.h"
#include "uring_flusher/prefetch/directory_scanner.h"
#include "uring_flusher/prefetch/fetcher.h"

namespace sea::mover {

class ReadAhead {
 public:
  ReadAhead(Context& context, Fetcher& fetcher, const CopyKeeper& keeper)
      : context_{context}, fetcher_{fetcher}, keeper_{keeper}, scanner_{context} {}

  // The job has opened this file for the first time, on the base or as a copy.
  void note_read(const Placed& file, bool was_fetched);
  // Fetches a file out of the allowance of bytes, unless there is no use in that.
  bool guess(Handle<Entry> entry);

 private:
  struct BySerial {
    bool operator()(Handle<Entry> a, Handle<Entry> b) const { return a.serial < b.serial; }
  };
  using Streams = schedule::ReadStreams<Handle<Entry>, BySerial>;

  Task<> start(Streams::StreamPointer stream);
  Task<> start_next_directories(Streams::StreamPointer stream);
  // In a shuffled set, a guess that cannot stay until its turn is wasted.
  [[nodiscard]] bool is_futile() const { return streams_.is_shuffled() && !keeper_.has_spare_room(); }
  [[nodiscard]] bool may_guess() { return streams_.bytes_allowed() > 0 && !is_futile(); }
  void spend();

  Context& context_;
  Fetcher& fetcher_;
  const CopyKeeper& keeper_;
  DirectoryScanner scanner_;
  Streams streams_;
};

}  // namespace sea::mover
