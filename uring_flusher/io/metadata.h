// A file's owner, mode, times and attributes, on their way from one file to another.
#pragma once

#include <sys/stat.h>

#include <string>
#include <utility>
#include <vector>

#include "uring_flusher/io/failure.h"

namespace sea::mover {

struct Metadata {
  struct stat status {};
  std::vector<std::pair<std::string, std::string>> attributes;

  // From a file in a tier. `path` may be one in /proc/self/fd.
  static Metadata read(const char* path);
  static Metadata read(int fd);
};

// When to set a file's mode. That can replace an ACL which the base has given it.
enum class Chmod : uint8_t {
  if_different,
  always,
  for_special_bits,  // the base has chosen its permissions, from the mode that the job created it with
};

struct ApplyOptions {
  bool may_have_acl = false;    // it may have inherited one that the source lacks
  bool has_attributes = false;  // it is not new, and may have others that the source no longer has
  bool times = true;
  Chmod chmod = Chmod::if_different;
};
// Blocks. Makes only the calls that are needed, and leaves the file's final status in `status`.
StepResult apply_metadata(const Metadata& wanted, int fd, ApplyOptions options, struct stat& status);

}  // namespace sea::mover
