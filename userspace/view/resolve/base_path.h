#pragma once

#include "support/fd.h"
#include "support/pooled.h"
#include "table/table.h"

namespace sea::view {

// Whether a call that failed so may have been carried out all the same: a network file system can lose the answer.
inline bool is_in_doubt(long result) { return result == -EIO || result == -ESTALE || result == -ETIMEDOUT; }

// Where an entry, or a name in it, is on the base. Works at any depth, by opening an ancestor if need be.
class BasePath {
 public:
  BasePath(Table& table, Handle<Entry> entry, std::string_view name = {});

  [[nodiscard]] int error() const { return error_; }
  [[nodiscard]] At at() const { return {ancestor_ ? ancestor_.get() : AT_FDCWD, text_.c_str()}; }
  // One path, for the calls that take no directory.
  const char* whole();

 private:
  void build_in_pieces(Table& table, Handle<Entry> entry, std::string_view name);

  int error_ = 0;
  Fd ancestor_;
  Pooled<PathText> buffer_;
  PathText& text_ = *buffer_;
};

}  // namespace sea::view
