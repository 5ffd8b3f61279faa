// Reading and changing what is known about a file, wherever it is.
#pragma once

#include <optional>

#include "view/resolve/location.h"

namespace sea::view {

// Calls `use` with a path to whatever holds this location's metadata now.
Result inspect(Location& at, FunctionRef<long(At)> use);
Result inspect_whole(Location& at, FunctionRef<long(const char*)> use);
// For stat: either function fills in the status and calls present() on it.
Result inspect_status(Location& at, FunctionRef<long(At)> use, FunctionRef<long(const struct stat&)> use_known);

// faccessat(2): `check` makes the call on the path that it is given.
Result check_access(Location& at, int how, FunctionRef<long(At)> check);

struct Alteration {
  Change change = Change::metadata;
  bool sets_mode = false;
  bool sets_times = false;
  const timespec* times = nullptr;        // as for utimensat
  const char* attribute = nullptr;        // the extended attribute that is set or removed
  std::optional<std::string_view> value;  // ... if it is set, whether or not it is there
  mutable bool was_applied = false;       // to a file that then moved, and may or may not have taken it along
};

// Has `apply` change a file through a path to it, and tells the mover.
Result alter(Location& at, const Alteration& alteration, FunctionRef<long(const char*)> apply);
// The same for an open file. A directory is changed through `by_path`, and any other through `by_descriptor`.
long alter_descriptor(Table& table, int fd, const Alteration& alteration, FunctionRef<long(const char*)> by_path,
                      FunctionRef<long()> by_descriptor);

// ftruncate(2), which `truncate` makes.
long truncate_descriptor(Table& table, int fd, int64_t size, FunctionRef<long()> truncate);
// Comes after a truncation that was marked as one.
void end_truncation(Table& table, Handle<Local> local);

// What getxattr or listxattr was asked. `name` is null for a list.
struct AttributeQuery {
  const char* name;
  char* buffer;
  size_t size;
};
// Turns a tier's answer about something local into the one that the base would have given. kRetry if it has been sent
// there for that.
Result as_the_base_would(Table& table, Handle<Entry> entry, const AttributeQuery& query, Result result);

// The nearest directory that the base has, for questions about the file system.
Handle<Entry> nearest_on_base(Table& table, Handle<Entry> entry);
// A name of the local file or placeholder that is open on `fd`, if it is one.
Handle<Entry> entry_of_descriptor(Table& table, int fd);

// fsync on a local file asks for it to be flushed soon.
void hurry(Table& table, int fd);

}  // namespace sea::view
