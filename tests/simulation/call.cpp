#include "call.h"

#include <dirent.h>
#include <unistd.h>

#include <set>

#include "kernel.h"
#include "support/fd.h"

namespace sea::simulation {
namespace {

Answer read_text(const std::function<long(char*, size_t)>& read) {
  std::array<char, 4096> text;
  const long size = read(text.data(), text.size());
  return size < 0 ? Answer{size} : Answer{0, {text.data(), static_cast<size_t>(size)}};
}

}  // namespace

std::string Call::text() const {
  constexpr std::array kNames{"open", "mkdir",    "symlink", "link", "rename", "unlink",    "rmdir", "chmod",
                              "stat", "readlink", "list",    "read", "write",  "ftruncate", "fsync", "close"};
  std::string line = kNames[type] + (' ' + path);
  if (!other.empty()) line += ' ' + other;
  if (type == chmod) line += Text<16>{" "}.number(argument, 8).view();
  for (const auto& [flag, name] :
       {std::pair{O_CREAT, " CREAT"}, {O_EXCL, " EXCL"}, {O_TRUNC, " TRUNC"}, {O_APPEND, " APPEND"}}) {
    if (type == open && (argument & flag) != 0) line += name;
  }
  return line;
}

std::string summary_of(const struct stat& status) {
  Text<64> text;
  text.number(status.st_mode, 8);
  if (S_ISREG(status.st_mode)) ((text << " size ").number(status.st_size) << " links ").number(status.st_nlink);
  return std::string{text.view()};
}

Answer read_names(const std::function<long(char*, size_t)>& read) {
  std::multiset<std::string> names;
  alignas(dirent64) std::array<char, 1024> records;
  long size = 0;
  while ((size = read(records.data(), records.size())) > 0) {
    for (long offset = 0; offset < size; offset += reinterpret_cast<const dirent64*>(&records[offset])->d_reclen)
      names.emplace(&records[offset + offsetof(dirent64, d_name)]);
  }
  Answer answer{size};
  for (const std::string& name : names) {
    if (name != "." && name != "..") answer.text += name + ' ';
  }
  return answer;
}

Answer call_kernel(const std::string& root, const Call& call) {
  const std::string whole = root + call.path;
  const char* path = whole.c_str();
  switch (call.type) {
    case Call::open:
      return {sys::open(AT_FDCWD, path, call.argument, 0644)};
    case Call::mkdir:
      return {sys::mkdir(AT_FDCWD, path, 0755)};
    case Call::symlink:
      return {sys::call(SYS_symlinkat, call.other.c_str(), AT_FDCWD, path)};
    case Call::link:
      return {sys::call(SYS_linkat, AT_FDCWD, path, AT_FDCWD, (root + call.other).c_str(), 0)};
    case Call::rename:
      return {sys::rename(AT_FDCWD, path, AT_FDCWD, (root + call.other).c_str())};
    case Call::unlink:
    case Call::rmdir:
      return {sys::unlink(AT_FDCWD, path, call.type == Call::rmdir ? AT_REMOVEDIR : 0)};
    case Call::chmod:
      return {sys::chmod(AT_FDCWD, path, call.argument)};
    case Call::stat: {
      struct stat status {};
      const int error = sys::stat(AT_FDCWD, path, status);
      return {error, error == 0 ? summary_of(status) : ""};
    }
    case Call::readlink:
      return read_text([&](char* out, size_t size) { return sys::readlink(AT_FDCWD, path, out, size); });
    case Call::list: {
      const Fd directory{sys::open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY)};
      if (!directory) return {directory.get()};
      return read_names([&](char* out, size_t size) { return sys::call(SYS_getdents64, directory.get(), out, size); });
    }
    case Call::read:
      return read_text([&](char* out, size_t size) { return sys::call(SYS_pread64, call.fd, out, size, 0); });
    case Call::write:
      // Always at the end: a checkpoint of a file that is being overwritten may rightly mix old and new.
      sys::seek(call.fd, 0, SEEK_END);
      return {sys::call(SYS_write, call.fd, call.other.data(), call.other.size())};
    case Call::ftruncate:
      return {sys::call(SYS_ftruncate, call.fd, 0)};
    case Call::fsync:
      return {sys::call(SYS_fsync, call.fd)};
    case Call::close:
      return {sys::close(call.fd)};
  }
  return {-EINVAL};
}

}  // namespace sea::simulation
