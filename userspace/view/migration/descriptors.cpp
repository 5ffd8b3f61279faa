#include "view/migration/descriptors.h"

#include <dirent.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "support/path.h"
#include "support/signals_held.h"

namespace sea::view {
namespace {

Fd open_in_proc(const char* path) {
  return with_spare_descriptors([&] { return Fd{sys::open(AT_FDCWD, path, O_RDONLY | O_CLOEXEC)}; });
}

// For a process that has none free, so that every number below its limit is in use.
void try_each_number(int first, FunctionRef<void(int)> visit) {
  constexpr rlim_t kBeyondLimit = 4096;  // it may have opened some before it lowered the limit
  rlimit files{};
  sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &files);
  for (int fd = first; static_cast<rlim_t>(fd) < files.rlim_cur + kBeyondLimit; ++fd) {
    if (sys::fcntl(fd, F_GETFD) >= 0) visit(fd);
  }
}

}  // namespace

Fd with_spare_descriptors(FunctionRef<Fd()> make) {
  Fd made = make();
  if (made.get() != -EMFILE) return made;
  const SignalsHeld signals;
  rlimit before{};
  sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &before);
  const rlimit raised{before.rlim_max, before.rlim_max};
  if (before.rlim_cur == before.rlim_max || sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, &raised, nullptr) != 0)
    return made;
  made = make();
  sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, &before, nullptr);
  return made;
}

bool for_each_descriptor(FunctionRef<void(int)> visit) {
  alignas(dirent64) std::array<char, 1024> records;
  int next = 0;
  for (off_t position = 0;;) {
    Fd list = open_in_proc("/proc/self/fd");
    if (list.get() == -EMFILE) return try_each_number(next, visit), true;
    if (!list || (position != 0 && sys::seek(list.get(), position, SEEK_SET) < 0)) return false;
    const long size = sys::call(SYS_getdents64, list.get(), records.data(), records.size());
    list = Fd{};
    if (size <= 0) return size == 0;
    for (long at = 0; at < size;) {
      const auto& record = *reinterpret_cast<const dirent64*>(&records[at]);
      at += record.d_reclen;
      position = record.d_off;
      std::string_view name = record.d_name;
      if (name[0] == '.') continue;
      next = static_cast<int>(take_number(name));
      visit(next++);
    }
  }
}

// A plain fstat makes NFS write out the file's dirty pages.
bool quick_identity(int fd, Identity& out) {
  struct statx extended {};
  const long result = sys::call(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &extended);
  out = {makedev(extended.stx_dev_major, extended.stx_dev_minor), extended.stx_ino};
  if (result == 0 || result == -EBADF) return result == 0;
  struct stat status {};
  if (sys::fstat(fd, status) != 0) return false;
  out = Identity::of(status);
  return true;
}

void for_each_line(const char* path, FunctionRef<bool(std::string_view)> visit) {
  const Fd file = open_in_proc(path);
  std::array<char, 1024> bytes;
  std::array<char, 640> line;
  size_t length = 0;
  for (long size = 0; file && (size = sys::call(SYS_read, file.get(), bytes.data(), bytes.size())) > 0;) {
    for (const char byte : std::string_view{bytes.data(), static_cast<size_t>(size)}) {
      if (byte == '\n' && !visit({line.data(), std::exchange(length, 0)})) return;
      if (byte != '\n' && length < line.size()) line[length++] = byte;
    }
  }
  if (length > 0) visit({line.data(), length});
}

std::string_view take_word(std::string_view& line) {
  line = after(line, std::min(line.find_first_not_of(" \t"), line.size()));
  const std::string_view word = before(line, std::min(line.find_first_of(" \t"), line.size()));
  line = after(line, word.size());
  return word;
}

}  // namespace sea::view
