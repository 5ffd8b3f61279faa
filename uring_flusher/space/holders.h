// What the processes that hold a file mean for moving it.
#pragma once

#include "uring_flusher/common/writer_probe.h"

namespace sea::mover {

// Looks at each process once, however many files it holds. Blocks.
class HolderJudge {
 public:
  explicit HolderJudge(std::string library) : library_{std::move(library)} {}

  // Why a file cannot move from under these holders, or nothing. `carrier` will take its own locks again.
  std::string obstacle_to_moving(const std::vector<Holder>& holders, pid_t carrier, bool may_open_by_name);

 private:
  struct Abilities {
    bool is_in_view;
    bool has_spare_descriptors;
    bool has_one_thread;
  };
  const Abilities& abilities_of(pid_t process);

  std::string library_;
  std::map<pid_t, Abilities> known_;
};

// A file that a process has open to write.
struct WrittenFile {
  std::string path;  // of a descriptor, in /proc
  int64_t size;      // as it takes up its device
};
// Those in `directory` that take at least `least` bytes, the largest first. `descriptors` is /proc/PID/fd/. Blocks.
std::vector<WrittenFile> files_written_through(const std::string& descriptors, const std::string& directory,
                                               int64_t least);

// Whether two descriptors share an offset.
bool share_description(int first, int second);
bool any_shares_description(const std::vector<Holder>& holders, int fd);

}  // namespace sea::mover
