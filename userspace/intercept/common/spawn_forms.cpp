// The versions of posix_spawn, posix_spawnp, pidfd_spawn and pidfd_spawnp.
#include "intercept/common/launch.h"
#include "intercept/common/symbols.h"

namespace sea::preload {

SEA_EXPORT int sea_versioned_posix_spawn(pid_t* started, const char* path, const posix_spawn_file_actions_t* actions,
                                         const posix_spawnattr_t* attributes, char* const* arguments,
                                         char* const* environment) {
  return spawn(next<"posix_spawn", SpawnFunction>(), started, path, actions, attributes, {arguments, environment});
}
SEA_EXPORT int sea_versioned_posix_spawnp(pid_t* started, const char* file, const posix_spawn_file_actions_t* actions,
                                          const posix_spawnattr_t* attributes, char* const* arguments,
                                          char* const* environment) {
  return spawn(next<"posix_spawnp", SpawnFunction>(), started, file, actions, attributes,
               {arguments, environment, true});
}

SEA_EXPORT int sea_versioned_pidfd_spawn(int* started, const char* path, const posix_spawn_file_actions_t* actions,
                                         const posix_spawnattr_t* attributes, char* const* arguments,
                                         char* const* environment) {
  auto* const function = next<"pidfd_spawn", SpawnFunction>();
  const Launch how{.arguments = arguments, .environment = environment, .gives_descriptor = true};
  return function != nullptr ? spawn(function, started, path, actions, attributes, how) : ENOSYS;
}
SEA_VERSION(pidfd_spawn, "pidfd_spawn@GLIBC_2.39");
SEA_EXPORT int sea_versioned_pidfd_spawnp(int* started, const char* file, const posix_spawn_file_actions_t* actions,
                                          const posix_spawnattr_t* attributes, char* const* arguments,
                                          char* const* environment) {
  auto* const function = next<"pidfd_spawnp", SpawnFunction>();
  const Launch how{.arguments = arguments, .environment = environment, .searches_path = true, .gives_descriptor = true};
  return function != nullptr ? spawn(function, started, file, actions, attributes, how) : ENOSYS;
}
SEA_VERSION(pidfd_spawnp, "pidfd_spawnp@GLIBC_2.39");

#ifdef __x86_64__
SEA_VERSION(posix_spawn, "posix_spawn@@GLIBC_2.15");
SEA_VERSION(posix_spawnp, "posix_spawnp@@GLIBC_2.15");

// Programs linked before glibc 2.15 expect a file that the kernel does not recognise to be run by the shell.
SEA_EXPORT int sea_versioned_old_posix_spawn(pid_t* started, const char* path,
                                             const posix_spawn_file_actions_t* actions,
                                             const posix_spawnattr_t* attributes, char* const* arguments,
                                             char* const* environment) {
  return spawn(next<"posix_spawn", SpawnFunction, SEA_FIRST_GLIBC>(), started, path, actions, attributes,
               {arguments, environment, false, true});
}
SEA_VERSION(old_posix_spawn, "posix_spawn@" SEA_FIRST_GLIBC);
SEA_EXPORT int sea_versioned_old_posix_spawnp(pid_t* started, const char* file,
                                              const posix_spawn_file_actions_t* actions,
                                              const posix_spawnattr_t* attributes, char* const* arguments,
                                              char* const* environment) {
  return spawn(next<"posix_spawnp", SpawnFunction, SEA_FIRST_GLIBC>(), started, file, actions, attributes,
               {arguments, environment, true, true});
}
SEA_VERSION(old_posix_spawnp, "posix_spawnp@" SEA_FIRST_GLIBC);
#else
SEA_VERSION(posix_spawn, "posix_spawn@@" SEA_FIRST_GLIBC);
SEA_VERSION(posix_spawnp, "posix_spawnp@@" SEA_FIRST_GLIBC);
#endif

}  // namespace sea::preload
