#include "view/migration/descriptors.h"

#include <dirent.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "support/fd.h"
#include "support/path.h"

namespace sea::view {

bool for_each_descriptor(FunctionRef<void(int)> visit) {
  const Fd list{sys::open(AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  if (!list) return false;
  alignas(dirent64) std::array<char, 1024> records;
  for (long size = 0; (size = sys::call(SYS_getdents64, list.get(), records.data(), records.size())) > 0;) {
    for (long at = 0; at < size;) {
      const auto& record = *reinterpret_cast<const dirent64*>(&records[at]);
      at += record.d_reclen;
      std::string_view name = record.d_name;
      if (name[0] != '.') visit(static_cast<int>(take_number(name)));
    }
  }
  return true;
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
  const Fd file{sys::open(AT_FDCWD, path, O_RDONLY | O_CLOEXEC)};
  std::array<char, 1024> bytes;
  std::array<char, 640> line;
  size_t length = 0;
  for (long size = 0; file && (size = sys::call(SYS_read, file.get(), bytes.data(), bytes.size())) > 0;) {
    for (const char byte : std::string_view{bytes.data(), static_cast<size_t>(size)}) {
      if (byte == '\n' && !visit({line.data(), std::exchange(length, 0)})) return;
      if (byte != '\n' && length < line.size()) line[length++] = byte;
    }
  }
}

std::string_view take_word(std::string_view& line) {
  line = after(line, std::min(line.find_first_not_of(" \t"), line.size()));
  const std::string_view word = before(line, std::min(line.find_first_of(" \t"), line.size()));
  line = after(line, word.size());
  return word;
}

}  // namespace sea::view
