// Who has a tier's file open. A lease answers at once; /proc says who, and answers where there are no leases.
#pragma once

#include <string>
#include <vector>

#include "support/fd.h"
#include "support/open_files.h"
#include "table/tier_directories.h"
#include "uring_flusher/common/context.h"

namespace sea::mover {

using view::tier_directories;
inline FileKey key_of(view::Identity real) { return {real.device, real.inode}; }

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
