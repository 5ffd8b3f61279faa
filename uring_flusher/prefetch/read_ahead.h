// Fetches what the job will probably open next: lists directories for schedule::ReadStreams, and acts on its advice.
#pragma once

#include "policies/schedule/read_streams.h"
#include "uring_flusher/prefetch/directory_scanner.h"
#include "uring_flusher/prefetch/fetcher.h"

namespace sea::mover {

class ReadAhead {
 public:
  ReadAhead(Context& context, Fetcher& fetcher) : context_{context}, fetcher_{fetcher}, scanner_{context} {}

  // The job has opened this file for the first time, on the base or as a copy.
  void note_read(Handle<Entry> entry, bool was_fetched);

 private:
  using Streams = schedule::ReadStreams<Handle<Entry>>;

  Task<> start(Streams::StreamPointer stream);
  Task<> start_next_directories(Streams::StreamPointer stream);
  void spend();

  Context& context_;
  Fetcher& fetcher_;
  DirectoryScanner scanner_;
  Streams streams_;
};

}  // namespace sea::mover
