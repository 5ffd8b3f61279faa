#pragma once

#include <spawn.h>

namespace sea::preload {

struct Launch {
  char* const* arguments;
  char* const* environment;
  bool searches_path = false;
  bool falls_back_to_shell = false;  // for a file that the kernel does not recognise
  bool gives_descriptor = false;     // of the child, in place of its id
};

using SpawnFunction = int(pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*,
                          char* const*, char* const*);

// Each library defines this, and every version of posix_spawn and its kin comes to it.
int spawn(SpawnFunction* next_definition, pid_t* started, const char* file, const posix_spawn_file_actions_t* actions,
          const posix_spawnattr_t* attributes, const Launch& how);

}  // namespace sea::preload
