// One of the job's calls, as data, so that it can be made both through Sea and in a plain directory.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <string>

namespace sea::simulation {

struct Call {
  enum Type : uint8_t {
    open,
    mkdir,
    symlink,
    link,
    rename,
    unlink,
    rmdir,
    chmod,
    stat,
    readlink,
    list,
    // On a descriptor:
    read,
    write,
    ftruncate,
    fsync,
    close,
  };

  Type type;
  std::string path;   // relative to the base
  std::string other;  // a second path, a link's target, or the bytes to write
  int argument = 0;   // flags or a mode
  int fd = -1;

  [[nodiscard]] std::string text() const;
};

struct Answer {
  long result = 0;   // as the kernel gives it
  std::string text;  // what was read or listed, or a summary of a status
  bool operator==(const Answer&) const = default;
};

using Caller = std::function<Answer(const Call&)>;

// Makes the call below `root`, without Sea.
Answer call_kernel(const std::string& root, const Call& call);

// The parts of a status that do not depend on when and where the file was made.
std::string summary_of(const struct stat& status);
// The names that `read` gives in the form of getdents64, sorted, each followed by a space.
Answer read_names(const std::function<long(char*, size_t)>& read);

}  // namespace sea::simulation
