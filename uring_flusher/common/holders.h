// Who has a tier's file open. A lease answers at once; /proc says who, and answers where there are no leases.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "support/fd.h"
#include "uring_flusher/common/context.h"

namespace sea::mover {

struct Holder {
  pid_t process;
  bool writes = false;
  bool maps = false;
  std::string information;         // the path of its descriptor's fdinfo
  std::vector<std::string> locks;  // each as the kernel describes it, which is the same for all who share it
};

// Keyed by device and inode.
using HolderMap = std::map<std::pair<uint64_t, uint64_t>, std::vector<Holder>>;
inline std::pair<uint64_t, uint64_t> key_of(view::Identity real) { return {real.device, real.inode}; }

// The other processes that hold files below these directories. Reading their mappings as well is slower.
HolderMap find_holders(const std::vector<std::string>& directories, bool with_mappings);
std::vector<std::string> tier_directories(const view::Table& table);
// Whether a process has the preload library, or is just starting a program that will. True if it has ended.
bool is_in_view(pid_t process, const std::string& library);
const std::vector<Holder>& holders_of(const HolderMap& holders, view::Identity real);
// Why a file cannot move from under these holders, or nothing. `carrier` will take its own locks again.
std::string obstacle_to_moving(const std::vector<Holder>& holders, pid_t carrier, const std::string& library);

// Whether two descriptors share an offset.
bool share_description(int first, int second);
bool any_shares_description(const std::vector<Holder>& holders, int fd);

// Opens a local file to read it, whatever its mode. Needs the lock.
Fd open_local(Transaction& tx, Handle<Local> local);

// Asks about files, and remembers enough to make that cheap without leases.
class WriterProbe {
 public:
  explicit WriterProbe(view::Table& table) : table_{table} {}

  // Both need the lock, which keeps the job from opening the file to write, and a descriptor from open_local.
  bool has_writer(const Local& local, int fd);
  // If nobody else has it open, nobody can until `fd` is closed.
  enum class Lease : uint8_t { granted, refused, unsupported };
  static Lease take_lease(int fd, int type);

 private:
  view::Table& table_;
  HolderMap scanned_;
  Nanoseconds scanned_at_ = 0;
};

}  // namespace sea::mover
