#include "uring_flusher/common/writer_probe.h"

namespace sea::mover {

std::optional<Fd> open_local(view::Table& table, Handle<Local> handle) {
  for (std::optional<Local> local; (local = read_local(table, handle));) {
    const view::TierPath path = view::path_in_tier(table, handle, local->tier, Kind::file);
    const auto open = [&] { return Fd{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC | O_NOATIME)}; };
    Fd file = open();
    struct stat status {};
    if (file.get() == -EACCES && sys::stat(AT_FDCWD, path.c_str(), status) == 0) {
      if ((status.st_mode & S_IRUSR) != 0) return open();  // the job has just given it that
      // Recorded first, so that the job neither sees the wider mode nor loses a change to it, wherever we die.
      if (Transaction tx{table}; table.alive(handle) && tx[handle.ref].content.changes() == local->content.changes()) {
        tx.edit(handle.ref).access.widen_mode();
      } else {
        continue;
      }
      sys::chmod(AT_FDCWD, path.c_str(), (status.st_mode & 07777) | S_IRUSR);
      file = open();
      sys::chmod(AT_FDCWD, file ? descriptor_path(file.get()).c_str() : path.c_str(), status.st_mode & 07777);
      if (Transaction tx{table}; table.alive(handle)) tx.edit(handle.ref).access.restore_mode();
    }
    if (file || read_local(table, handle)) return file;
  }
  return {};
}

Lease take_lease(int fd, int type) {
  const int result = sys::fcntl(fd, F_SETLEASE, type);
  return result == 0 ? Lease::granted : result == -EAGAIN ? Lease::refused : Lease::unsupported;
}

bool WriterProbe::has_writer(const Local& local, int fd) {
  constexpr Nanoseconds kScanLife = 200 * kMillisecond;
  const Lease lease = take_lease(fd, F_RDLCK);
  if (lease == Lease::granted) sys::fcntl(fd, F_SETLEASE, F_UNLCK);
  if (lease != Lease::unsupported) return lease == Lease::refused;

  const auto written = [&] {
    const auto found = scanned_.find(key_of(local.real));
    return found != scanned_.end() &&
           std::any_of(found->second.begin(), found->second.end(), [](const Holder& holder) { return holder.writes; });
  };
  // A scan that found no writer holds until the job opens the file again.
  if (scanned_at_ <= local.touched_at || (written() && sys::now() > scanned_at_ + kScanLife)) {
    scanned_at_ = sys::now();
    scanned_ = find_holders(tier_directories(table_), true);
  }
  return written();
}

}  // namespace sea::mover
