// Notices a job that reads through a directory, and fetches what it will probably open next.
//
// Guesses are paid for. They start with a small allowance of files and of bytes, and only the job's own reading adds
// to it, so what is fetched in vain is bounded by a multiple of what the job reads.
#pragma once

#include <list>

#include "uring_flusher/prefetch/directory_scanner.h"
#include "uring_flusher/prefetch/fetcher.h"

namespace sea::mover {

class ReadAhead {
 public:
  ReadAhead(Context& context, Fetcher& fetcher) : context_{context}, fetcher_{fetcher}, scanner_{context} {}

  // The job has opened this file for the first time, on the base or as a copy.
  void note_read(Handle<Entry> entry, bool was_fetched);

 private:
  // The files of one kind in one directory.
  struct Stream {
    Handle<Entry> directory;
    std::string suffix;
    std::string last_name;
    uint32_t reads = 0;
    bool started = false;
    std::deque<Handle<Entry>> pending;
  };
  using StreamPointer = std::shared_ptr<Stream>;

  StreamPointer stream_for(Handle<Entry> directory, const std::string& suffix);
  Task<> start(StreamPointer stream);
  Task<> start_next_directories(StreamPointer stream);
  void spend();

  Context& context_;
  Fetcher& fetcher_;
  DirectoryScanner scanner_;
  std::list<StreamPointer> streams_;  // the most recently read first
  int64_t files_allowed_ = 24;
  int64_t bytes_allowed_ = 8 << 20;
  uint64_t bytes_read_ = 0;
};

}  // namespace sea::mover
