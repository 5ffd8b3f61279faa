#include "support/files.h"

#include <dirent.h>

#include <array>
#include <climits>
#include <cstddef>
#include <string_view>

#include <memory>
#include "support/backoff.h"
#include "support/error.h"
#include "support/fd.h"
#include "support/units.h"

namespace sea {
namespace {

constinit thread_local size_t went_without_descriptor = 0;

// Other threads may be about to close some.
Fd open_to_read(const std::string& path, int flags) {
  const auto open = [&] { return sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC | flags); };
  int fd = open();
  if (!is_out_of_descriptors(fd)) return Fd{fd};
  for (Backoff backoff{kMillisecond, 50 * kMillisecond, kSecond}; is_out_of_descriptors(fd) && backoff.wait();)
    fd = open();
  if (is_out_of_descriptors(fd)) ++went_without_descriptor;
  return Fd{fd};
}

}  // namespace

size_t reads_without_descriptor() { return went_without_descriptor; }

std::optional<std::string> read_file(const std::string& path) {
  const Fd file = open_to_read(path, 0);
  if (!file) return {};
  std::string text;
  std::array<char, 8192> block{};
  for (;;) {
    const long got = sys::call(SYS_read, file.get(), block.data(), block.size());
    if (got < 0) return {};
    if (got == 0) return text;
    text.append(block.data(), got);
  }
}

int write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const long put = sys::call(SYS_write, fd, bytes.data(), bytes.size());
    if (put <= 0) return put < 0 ? static_cast<int>(put) : -ENOSPC;
    bytes.remove_prefix(put);
  }
  return 0;
}

// Not with opendir: ThreadSanitizer misses the closes of an Fd, and takes a reused number for a race.
int read_at(int fd, int64_t offset, int64_t size, std::string& bytes) {
  bytes.resize(std::max<int64_t>(size, 0));
  for (size_t done = 0; done < bytes.size();) {
    const long got = sys::call(SYS_pread64, fd, &bytes[done], bytes.size() - done, offset + done);
    if (got < 0) return static_cast<int>(got);
    if (got == 0) bytes.resize(done);
    done += got;
  }
  return 0;
}

std::vector<std::string> list_directory(const std::string& path, size_t enough) {
  return list_directory(open_to_read(path, O_DIRECTORY), enough);
}

std::vector<std::string> list_directory(const Fd& directory, size_t enough) {
  std::vector<std::string> names;
  alignas(dirent64) std::array<char, 8192> records{};
  for (long size = 0; directory && names.size() < enough &&
                      (size = sys::call(SYS_getdents64, directory.get(), records.data(), records.size())) > 0;) {
    for (long offset = 0; offset < size; offset += reinterpret_cast<const dirent64*>(&records[offset])->d_reclen) {
      const std::string_view name = &records[offset + offsetof(dirent64, d_name)];
      if (name != "." && name != "..") names.emplace_back(name);
    }
  }
  return names;
}

std::string read_link(const std::string& path) {
  std::array<char, PATH_MAX> target{};
  const long length = sys::readlink(AT_FDCWD, path.c_str(), target.data(), target.size());
  return length > 0 ? std::string(target.data(), length) : std::string{};
}

// Reads no further than the limit, so that a device or an endless pipe is refused at once.
std::string read_source(const std::string& path, size_t most_bytes, const char* role, const char* cure) {
  const Fd file{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC)};
  const auto text =
      std::make_unique_for_overwrite<char[]>(most_bytes + 1);  // its pages cost nothing until they are used
  size_t size = 0;
  long got = file.get();
  while (file && size <= most_bytes && (got = sys::call(SYS_read, file.get(), &text[size], most_bytes + 1 - size)) > 0)
    size += got;
  if (got < 0) throw Refusal{IoError{static_cast<int>(-got), role, path}.message() + "; " + cure};
  if (size > most_bytes)
    throw Refusal{role + (" " + printable(path)) + " is larger than " + format_size(most_bytes) +
                  "; is it the right file?"};
  return {text.get(), size};
}

}  // namespace sea
