// What the library does as a dynamically linked program starts.
#include <sys/resource.h>

#include "intercept/libc/environment.h"
#include "intercept/libc/streams.h"
#include "intercept/libc/trapping.h"
#include "intercept/programs/loaded_code.h"
#include "view/migration/descriptor_swap.h"

namespace sea::preload {
namespace {

// Taking a function's address has the loader bind it at start-up. Otherwise each child of a shell would, on its way to
// exec, and a trapped thread would run the loader's code without glibc's record of the thread.
[[gnu::used, gnu::retain]] void bind_string_functions(std::array<const void*, 10>& out) {
  out = {reinterpret_cast<void*>(strlen),
         reinterpret_cast<void*>(strnlen),
         reinterpret_cast<void*>(strncmp),
         reinterpret_cast<void*>(memcmp),
         reinterpret_cast<void*>(memcpy),
         reinterpret_cast<void*>(memmove),
         reinterpret_cast<void*>(memset),
         reinterpret_cast<void*>(__errno_location),
         reinterpret_cast<void*>(static_cast<const char* (*)(const char*, int)>(strchr)),
         reinterpret_cast<void*>(static_cast<const void* (*)(const void*, int, size_t)>(memchr))};
}

[[gnu::constructor, gnu::hot]] void start() {
  view::Table* run = current_run();
  if (run == nullptr) return;
  const int saved = errno;
  hide_added_variables();

  watch_stdio();
  view::catch_up(*run);
  if (!trap_main_thread()) view::review_loaded_code(*run);
  if (rlimit space{}; sys::call(SYS_prlimit64, 0, RLIMIT_AS, nullptr, &space) == 0) fit_address_space(space.rlim_cur);

  errno = saved;
}

}  // namespace
}  // namespace sea::preload
