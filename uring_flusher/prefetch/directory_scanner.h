// Looks through the base's directories ahead of the job, and leaves what it learns in the table for the job too.
#pragma once

#include "uring_flusher/common/lookups.h"

namespace sea::mover {

class DirectoryScanner {
 public:
  struct Name {
    std::string name;
    Handle<Entry> entry;
    Kind kind;
  };

  explicit DirectoryScanner(Context& context) : context_{context} {}

  // What both the base and the job have in a directory, by name. Empty if it has more than `most_names`.
  Task<std::vector<Name>> list(Handle<Entry> directory, size_t most_names);
  // The two halves of that. The first is false if the base gave no listing, and the second is in the listing's order.
  Task<bool> learn_names(Handle<Entry> directory, size_t most_names);
  std::vector<Name> known_names(Handle<Entry> directory, size_t most_names);
  // Learns a directory's own status and permissions, unless they are known.
  Task<> examine(Handle<Entry> directory);
  // Where a path below a directory leads on the base, through any symbolic links. Null if that is outside the bases.
  Task<Name> follow(Handle<Entry> directory, std::string path);

 private:
  Context& context_;
};

}  // namespace sea::mover
