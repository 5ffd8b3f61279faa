// What the library does as a dynamically linked program starts.
#include <sys/auxv.h>
#include <sys/resource.h>

#include "intercept/common/new_threads.h"
#include "intercept/common/trapping.h"
#include "intercept/libc/environment.h"
#include "intercept/libc/membership.h"
#include "intercept/libc/streams.h"
#include "intercept/programs/loaded_code.h"
#include "intercept/programs/local_programs.h"
#include "intercept/programs/program.h"
#include "view/migration/descriptor_swap.h"
#include "view/pass_through.h"
#include "view/software.h"

namespace sea::preload {
namespace {

[[gnu::constructor]] void start() {
  view::Table* run = current_run();
  view::take_executed_name(environ);
  if (run == nullptr) return;
  const int saved = errno;
  hide_added_variables();

  watch_stdio();
  view::catch_up(*run);
  view::note_files_from_pass_through(*run);
  if (const auto* program = reinterpret_cast<const char*>(getauxval(AT_EXECFN)))
    view::announce_program(*run, program, environ);
  if (!trap_main_thread()) {
    view::review_loaded_code(*run);
    // Whoever started the program counted on the trap for the libraries that glibc loads by itself.
    if (view::may_trap(*run)) view::flush_libraries(*run);
  }
  if (rlimit space{}; sys::call(SYS_prlimit64, 0, RLIMIT_AS, nullptr, &space) == 0) fit_address_space(space.rlim_cur);

  errno = saved;
}

}  // namespace

bool follows_new_thread() { return is_trapping(); }
void begin_thread() { trap_new_thread(); }

}  // namespace sea::preload
