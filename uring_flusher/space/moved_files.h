// The files that have moved while they were open, until their last holder has followed. It gives the holders their new
// descriptors, and watches the old copies. view/migration/descriptor_swap.h has the job's side.
#pragma once

#include <map>

#include "uring_flusher/common/writer_probe.h"
#include "uring_flusher/flush/directories.h"

namespace sea::mover {

// Opens a file again, even if its mode has changed since the job first did. Blocks.
long reopen(int fd, int flags);

class MovedFiles {
 public:
  struct Swap {
    Fd old;
    Fd replacement;
  };
  struct Moved {
    Fd old;
    Fd home;                       // keeps a file in a tier from being taken for closed
    view::Identity home_identity;  // if that is in a tier
    std::string path;
    struct stat left_as {};
    bool emptied = false;
    bool owes_close = false;  // a watcher must hear its writer close it, and no writer has followed it to the base
    std::vector<Swap> swaps;
  };

  MovedFiles(Context& context, Directories& directories)
      : context_{context},
        directories_{directories},
        one_at_a_time_{context.loop},
        connections_{context.loop, context.shares.depth + 1},
        news_{context.loop} {}

  // Answers the job's requests for new descriptors.
  Task<> serve();
  [[nodiscard]] bool is_serving() const { return is_serving_; }

  void add(std::shared_ptr<Moved> moved);
  // Closes all that no holder of an old copy can still ask for, after one look at /proc.
  Task<Failure> review();
  // For the descriptor at `path` in /proc.
  void report_stranded(const std::string& path) const;
  // Stops waiting for holders that only read a copy which is still whole.
  void let_readers_go();

  [[nodiscard]] bool contains(view::Identity old) const { return moved_.contains(key_of(old)); }
  [[nodiscard]] bool empty() const { return moved_.empty(); }
  // How many more the mover has descriptors for.
  [[nodiscard]] size_t room() const { return context_.shares.moves - std::min(context_.shares.moves, moved_.size()); }

 private:
  Task<std::shared_ptr<Moved>> take_over_move(int old);
  Task<> swap_descriptor(Fd connection, KeyedSemaphore::Permit accepted);
  void note_change();
  Task<> watch();
  Task<> let_go_of_spent();
  void finish(const Moved& moved);

  Context& context_;
  Directories& directories_;
  KeyedSemaphore one_at_a_time_;
  KeyedSemaphore connections_;
  Alarm news_;
  std::map<FileKey, std::shared_ptr<Moved>> moved_;
  uint64_t changes_ = 0;  // counts whatever makes another look worth while
  size_t swaps_since_look_ = 0;
  Nanoseconds last_look_took_ = 0;
  bool is_serving_ = false;
  bool is_watching_ = false;
  bool letting_readers_go_ = false;
};

}  // namespace sea::mover
