// Reads a directory as the job sees it.
#pragma once

#include "view/resolve/metadata_cache.h"
#include "view/result.h"

namespace sea::view {

// A place in a listing. As an offset it is what telldir and lseek deal in, and zero is the start.
class Cursor {
 public:
  explicit Cursor(int64_t offset = 0) : offset_{offset} {}
  [[nodiscard]] int64_t offset() const { return offset_; }

  // Fills `buffer` with records as getdents64 does, and returns their size. kTableFull: the run has
  // stopped caching, and the base must be read instead.
  Result read(Table& table, Handle<Entry> directory, char* buffer, size_t size);

 private:
  long fill(const Table& table, Ref<Entry> directory, char* buffer, size_t size);

  int64_t offset_;
  Handle<Entry> last_;  // saves searching for the place, unless it has been removed
};

}  // namespace sea::view
