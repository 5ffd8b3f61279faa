// Makes the bytes of a .tar.zst, a piece at a time. It blocks, and knows nothing of the table.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/error.h"
#include "support/sys.h"

namespace sea::mover {

struct Member {
  std::string name;    // in the archive
  std::string source;  // where its bytes and metadata are
  mode_t type = 0;
  bool is_local = false;
  bool is_linked = false;
  std::optional<mode_t> mode;  // in place of the source's, like the next
  std::optional<Nanoseconds> mtime;
};

class ArchiveWriter {
 public:
  struct Totals {
    uint64_t members = 0;
    gid_t group = 0;         // of the first
    uint64_t bytes = 0;      // of their data
    uint64_t missing = 0;    // no longer on the base, and so left out
    mode_t readable = 0666;  // what an archive's mode may be, if it is to show nobody more than its members would
  };

  // A directory comes before what it holds.
  explicit ArchiveWriter(const std::vector<Member>& members);
  ~ArchiveWriter();

  // Gives the next mebibyte or so, and nothing at the end.
  IoError next(std::string& piece);
  [[nodiscard]] const Totals& totals() const;

 private:
  class Stream;
  std::unique_ptr<Stream> stream_;
};

}  // namespace sea::mover
