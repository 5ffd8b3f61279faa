#pragma once

#include "support/fd.h"
#include "support/pooled.h"
#include "table/table.h"

namespace sea::view {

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

// The nearest entry, from this one up, that the job is changing on the base.
Ref<Entry> locked_ancestor(const Table& table, Ref<Entry> entry);
// False if a directory above `entry`, or `entry` itself, is being renamed or has been since `time`:
// then a path built at that time may have led somewhere else.
bool has_stayed_put(const Table& table, Ref<Entry> entry, Nanoseconds time);
void wait_until_still(Table& table, Handle<Entry> entry);

}  // namespace sea::view
