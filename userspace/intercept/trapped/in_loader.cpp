// `sea run` as the loader's client.
#include <sys/resource.h>
#include <unistd.h>

#include "intercept/libc/environment.h"
#include "intercept/libc/exec.h"
#include "intercept/libc/membership.h"
#include "intercept/loader/client.h"
#include "intercept/programs/loading.h"
#include "intercept/trap/workspace.h"
#include "view/busy_programs.h"
#include "view/migration/descriptor_swap.h"
#include "view/pass_through.h"
#include "view/resolve/container.h"

namespace sea::loader {

bool client::join() {
  view::Table* run = preload::current_run();
  if (run == nullptr) return false;
  view::catch_up(*run);
  view::note_files_from_pass_through(*run);
  if (rlimit space{}; sys::call(SYS_prlimit64, 0, RLIMIT_AS, nullptr, &space) == 0)
    preload::fit_address_space(space.rlim_cur);
  return preload::in_run();
}

void client::find_program(PathText& path) { view::show_in_view(*preload::current_run(), path); }

void client::give_up() { view::begin_pass_through(*preload::current_run(), program_invocation_short_name); }

void client::before_start(const char* file, const char*, char* const*) {
  view::note_loaded_program(*preload::current_run(), file);
  preload::hide_library();
  view::Script script;
  if (preload::is_preloading(preload::kTracerLibrary) &&
      view::read_program_file({AT_FDCWD, file}, {}, script).refuses_library)
    preload::stop_preloading(preload::kTracerLibrary);
}

// As a container's first program, the loader enters the container and executes its arguments.
void client::run_as_command(char* const* arguments) {
  constexpr int kEngineFailed = 255;  // as Apptainer exits
  if (preload::find_variable(environ, view::kEngineVariable) == nullptr || view::count_of(arguments) < 2) return;
  const char* program = arguments[1];
  program_invocation_short_name = const_cast<char*>(last_component(program).data());
  char** command = const_cast<char**>(arguments + 1);
  const auto start = [&](const char* path) {
    command[0] = const_cast<char*>(path);  // as the engine gives it
    return preload::launch(path, {command, environ, false, true});
  };
  const bool is_missing = preload::try_each_path(program, {command, environ, true}, start) == -ENOENT;
  PathText message{"sea: "};
  message << program
          << (is_missing ? ": the container has no such program\n" : ": the container cannot execute this\n");
  sys::call(SYS_write, STDERR_FILENO, message.c_str(), message.size());
  sys::call(SYS_exit_group, kEngineFailed);
}

}  // namespace sea::loader

using sea::trap::Workspace;

extern "C" {
int pthread_mutex_lock(pthread_mutex_t* mutex) { return Workspace::current()->mutexes().lock(*mutex); }
int pthread_mutex_trylock(pthread_mutex_t* mutex) { return Workspace::current()->mutexes().try_lock(*mutex); }
int pthread_mutex_unlock(pthread_mutex_t* mutex) { return Workspace::current()->mutexes().unlock(*mutex); }
int pthread_mutex_consistent(pthread_mutex_t*) { return 0; }
}
