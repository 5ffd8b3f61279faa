// Starting programs, as both libraries do.
#pragma once

#include <spawn.h>

#include <optional>

#include "support/function_ref.h"
#include "support/sys.h"

namespace sea::preload {

struct Launch {
  char* const* arguments;
  char* const* environment;
  bool searches_path = false;
  bool falls_back_to_shell = false;  // for a file that the kernel does not recognise
  bool gives_descriptor = false;     // of the child, in place of its id
};

// Calls `attempt` with the file, or with each place in PATH for as long as execvp would go on. Gives the last error.
long try_each_path(const char* file, const Launch& how, FunctionRef<long(const char*)> attempt);

// What a child of spawn_by_steps() does, with the kernel's kind of result.
struct ChildSteps {
  long (*launch)(const char* file, const Launch& how);
  long (*open)(const char*, int, mode_t) = [](const char* path, int flags, mode_t mode) -> long {
    return sys::open(AT_FDCWD, path, flags, mode);
  };
  long (*change_directory)(const char*) = [](const char* path) { return sys::call(SYS_chdir, path); };
  long (*change_to_descriptor)(int) = [](int fd) { return sys::call(SYS_fchdir, fd); };
};
// posix_spawn, which libc's does in a child where no wrapper runs. Nothing if a newer libc's features are asked for.
std::optional<int> spawn_by_steps(const ChildSteps& steps, pid_t* started, const char* file,
                                  const posix_spawn_file_actions_t* actions, const posix_spawnattr_t* attributes,
                                  const Launch& how);
bool changes_directory(const posix_spawn_file_actions_t* actions);

using SpawnFunction = int(pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*,
                          char* const*, char* const*);

// Each library defines this, and every version of posix_spawn and its kin comes to it.
int spawn(SpawnFunction* next_definition, pid_t* started, const char* file, const posix_spawn_file_actions_t* actions,
          const posix_spawnattr_t* attributes, const Launch& how);

}  // namespace sea::preload
