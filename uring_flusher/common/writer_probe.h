// Whether a tier's file is open. A lease answers at once, and /proc answers where there are no leases.
#pragma once

#include "support/fd.h"
#include "support/open_files.h"
#include "table/tier_directories.h"
#include "uring_flusher/common/lookups.h"

namespace sea::mover {

using view::tier_directories;

inline FileKey key_of(view::Identity real) { return {real.device, real.inode}; }

// Opens a local file to read it, whatever its mode. Nothing if the job has removed it.
std::optional<Fd> open_local(view::Table& table, Handle<Local> local);

enum class Lease : uint8_t { granted, refused, unsupported };
// If nobody else has the file open, nobody can until `fd` is closed.
Lease take_lease(int fd, int type);

// Remembers enough to make its answers cheap without leases.
class WriterProbe {
 public:
  explicit WriterProbe(view::Table& table) : table_{table} {}

  // `local` must have been read before this call. The job opens a file and then counts a change, so a writer that is
  // not found here shows as a later change.
  bool has_writer(const Local& local, int fd);

 private:
  view::Table& table_;
  HolderMap scanned_;
  Nanoseconds scanned_at_ = 0;
};

}  // namespace sea::mover
