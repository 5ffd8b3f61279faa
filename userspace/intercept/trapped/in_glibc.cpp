// `sea run` as the trap's client in a dynamically linked process.
#include <pthread.h>

#include "intercept/libc/membership.h"
#include "intercept/programs/loaded_code.h"
#include "intercept/programs/local_code.h"
#include "intercept/programs/program.h"
#include "intercept/trap/client.h"
#include "intercept/trap/handler.h"
#include "intercept/trap/workspace.h"
#include "view/pass_through.h"
#include "view/read_cache.h"

namespace sea::trap {
namespace {

preload::Handled serve_dynamic_loader(long number, const preload::Words& word) {
  view::Table* run = preload::current_run();
  if (run == nullptr) return std::nullopt;
  if (number == SYS_openat) {
    const int flags = word[2];
    if ((flags & ~O_CLOEXEC) != O_RDONLY) return std::nullopt;
    return view::open_for_loader(*run, {word[0], word[1]}, flags);
  }
  const bool is_about_descriptor = number == SYS_fstat || (number == SYS_newfstatat && word[3].value == AT_EMPTY_PATH);
  if (!is_about_descriptor) return client::serve(number, word);
  // The loader knows its first libraries by their real inodes, and not by those that the job is shown.
  const long result = preload::call_kernel(number, word);
  if (struct stat* status = word[number == SYS_fstat ? 1 : 2]; result == 0) view::show_original(*run, *status);
  return result;
}

}  // namespace

void client::decide_on_trap(FunctionRef<bool()> start) {
  view::Table* run = preload::current_run();
  if (run == nullptr || !view::may_trap(*run)) return;
  // Valgrind, for one, makes the calls of its own program and of the one that it runs on the same thread.
  if (run->state().passes_through() && view::is_unintercepted(*run)) return;
  serve_loader_with(serve_dynamic_loader);
  // Whoever started a Go program counted on the trap.
  if (!start() && view::is_go_program("/proc/self/exe")) view::begin_pass_through(*run, program_invocation_short_name);
}

// The process then goes on as on a kernel that has no trap.
void client::make_way() {
  view::Table* run = preload::current_run();
  if (run != nullptr) view::note_hindering_filter(run->header().hindering_filters);
  if (run != nullptr && has_served_paths()) view::begin_pass_through(*run, program_invocation_short_name);
  stop_trapping();
  if (run != nullptr && owns_memory()) view::review_loaded_code(*run);
}

std::span<std::atomic<uint64_t>> client::files_without_calls() {
  return preload::current_run()->header().files_without_calls;
}

void client::note_debugger() {
  if (view::Table* run = preload::current_run()) run->header().has_debugger = true;
}

// The linker's --wrap sends this library's own calls here, so that a trapped thread can use the table's mutexes.
extern "C" {
int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
int __real_pthread_mutex_trylock(pthread_mutex_t* mutex);
int __real_pthread_mutex_unlock(pthread_mutex_t* mutex);

int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  Workspace* workspace = Workspace::current();
  return workspace != nullptr ? workspace->mutexes().lock(*mutex) : __real_pthread_mutex_lock(mutex);
}
int __wrap_pthread_mutex_trylock(pthread_mutex_t* mutex) {
  Workspace* workspace = Workspace::current();
  return workspace != nullptr ? workspace->mutexes().try_lock(*mutex) : __real_pthread_mutex_trylock(mutex);
}
int __wrap_pthread_mutex_unlock(pthread_mutex_t* mutex) {
  Workspace* workspace = Workspace::current();
  return workspace != nullptr ? workspace->mutexes().unlock(*mutex) : __real_pthread_mutex_unlock(mutex);
}
}

}  // namespace sea::trap
