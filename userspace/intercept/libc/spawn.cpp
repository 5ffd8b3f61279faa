// posix_spawn, whose child opens files, changes directory and starts its program in the view.
#include "intercept/libc/calls.h"
#include "intercept/libc/exec.h"

namespace sea::preload {
namespace {

long open_in_child(const char* path, int flags, mode_t mode) {
  const Handled handled = calls::open(here(path), flags, mode);
  return handled ? *handled : sys::open(AT_FDCWD, path, flags, mode);
}

long change_childs_directory(const char* path) {
  const Handled handled = calls::chdir(here(path));
  const long result = handled ? *handled : sys::call(SYS_chdir, path);
  return view::forget_working_directory(), result;
}

long change_child_to_descriptor(int fd) {
  const long result = sys::call(SYS_fchdir, fd);
  return view::forget_working_directory(), result;
}

constexpr ChildSteps kStepsInView{launch, open_in_child, change_childs_directory, change_child_to_descriptor};

}  // namespace

int spawn(SpawnFunction* next_definition, pid_t* started, const char* file, const posix_spawn_file_actions_t* actions,
          const posix_spawnattr_t* attributes, const Launch& how) {
  if (in_run()) {
    if (const auto error = spawn_by_steps(kStepsInView, started, file, actions, attributes, how)) return *error;
    // A newer libc's features are left to it, with the base made ready for whatever it does.
    leave_run("posix_spawn");
  }
  return next_definition(started, file, actions, attributes, how.arguments, how.environment);
}

}  // namespace sea::preload
