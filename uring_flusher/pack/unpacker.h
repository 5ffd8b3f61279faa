// Shows the base's archives as directories, and fills each when the job first looks inside. See view/packs.h.
#pragma once

#include <set>

#include "uring_flusher/encode/archive_reader.h"
#include "uring_flusher/space/space_manager.h"

namespace sea::mover {

class Unpacker {
 public:
  Unpacker(Context& context, SpaceManager& space) : context_{context}, space_{space}, semaphore_{context.loop} {}

  // `subject` is an archive, or a directory that holds some.
  Task<Failure> show(Handle<Entry> subject);
  // A failure is logged, and keeps the run from ending with status 0.
  Task<Failure> unpack(Handle<Entry> directory);

 private:
  Task<Failure> show_one(Handle<Entry> archive);
  Task<> read(Handle<Entry> archive, bool top_only, Extraction& result);
  void adopt(Handle<Entry> directory, Handle<Entry> archive, Extraction& extraction);

  Context& context_;
  SpaceManager& space_;
  KeyedSemaphore semaphore_;
  std::unordered_map<uint32_t, int> refused_;
};

}  // namespace sea::mover
