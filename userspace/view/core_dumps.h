// The kernel writes a core dump in the working directory of the process that died, which may be a placeholder.
#pragma once

#include <sys/wait.h>

#include "table/table.h"

namespace sea::view {

inline bool says_core_was_dumped(int wait_status) {
  return wait_status > 0 && WIFSIGNALED(wait_status) && WCOREDUMP(wait_status);
}
bool is_core_dump(int fd);
// For one who has learned that a process dumped core. Makes the dump visible to the job, wherever it is.
void notice_core_dumps(Table& table);

}  // namespace sea::view
