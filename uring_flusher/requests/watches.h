// The mover's side of view/watches.h: it clears a directory for its watcher, and notices when the watch has ended.
#pragma once

#include <map>

#include "uring_flusher/schedule/barrier.h"

namespace sea::mover {

class Watches {
 public:
  Watches(Context& context, Barrier& barrier, Directories& directories, Evictor& evictor)
      : context_{context}, barrier_{barrier}, directories_{directories}, evictor_{evictor} {}

  // Leaves a name that the job has marked, and the names in it, to the base. What is deeper stays where it is.
  Task<Failure> begin(Handle<Entry> entry);

 private:
  Task<Failure> clear_directory(Handle<Entry> directory);
  Task<> review();

  Context& context_;
  Barrier& barrier_;
  Directories& directories_;
  Evictor& evictor_;
  std::map<uint32_t, Handle<Entry>> watched_;  // a later mover does not know them, so their marks then stay
  size_t beginning_ = 0;
  bool is_reviewing_ = false;
  bool knows_numbers_ = false;  // /proc has shown a watch under the inode number that stat gives
};

}  // namespace sea::mover
