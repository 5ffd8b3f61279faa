// The kernel refuses to write to a program that is running, and to run one that is open to write. A program runs from
// the base and is written in a tier, so the view has to make both checks itself.
#pragma once

#include "view/resolve/location.h"

namespace sea::view {

// For a call that is about to write to a file. False if the call goes to the base, which then answers for itself.
bool is_running_program(Location& at, bool truncates);
// The kernel does not count a program that sea-loader has mapped as running. So the run keeps a bit for its name, and
// looks in /proc before an executable file of such a name is written to.
void note_loaded_program(Table& table, std::string_view path);
bool is_loaded_program(const Table& table, At real);

// Whether a process, named as in /proc, has mapped code from a file whose inode and name match.
bool has_code(std::string_view process, FunctionRef<bool(uint64_t, std::string_view)> matches);

bool is_open_to_write(const TierPath& path);

// For a program that has just been flushed so that it can run: -ETXTBSY if its local file is open to write.
Result check_closed(Location& at);

}  // namespace sea::view
