// What the library does as a dynamically linked program starts.
#include <pthread.h>
#include <sys/auxv.h>

#include "intercept/common/trapping.h"
#include "intercept/programs/program_file.h"
#include "trace/collect/preload/guest/endings.h"
#include "trace/collect/preload/guest/programs.h"
#include "trace/collect/preload/guest/streams.h"

extern "C" void* __libc_stack_end __attribute__((weak));

namespace sea::trace::preload {
namespace {

// A shell's child calls these on its way to exec, and each look-up would cost it faults in libc's tables.
void prepare_for_fork() {
  before_fork();
  next<"open", int(const char*, int, Word)>();
  next<"dup2", int(Word, Word, Word, Word, Word, Word)>();
  next<"close", int(Word, Word, Word, Word, Word, Word)>();
  next<"execve", int(const char*, char* const*, char* const*)>();
}

[[gnu::constructor]] void start() {
  const int saved = errno;
  const bool is_member = in_run();
  hide_variables(kVariables);
  if (is_member) {
    pthread_atfork(prepare_for_fork, nullptr, after_fork);
    watch_exit();
    if (!trap_main_thread() && view::is_go_program("/proc/self/exe")) note_unseen();
  }
  errno = saved;
}

}  // namespace

// Another library's constructor may bring this about before ours is given the arguments. They are where the kernel
// put them, after their count.
void after_joining() {
  auto* const stack = &__libc_stack_end != nullptr ? static_cast<char**>(__libc_stack_end) : nullptr;
  const std::array<char*, 2> name_alone{program_invocation_name, nullptr};
  const bool found = stack != nullptr && stack[1] == program_invocation_name;
  announce_start(reinterpret_cast<const char*>(getauxval(AT_EXECFN)), found ? stack + 1 : name_alone.data());
  watch_stdio();
}

bool is_beside_run() {
  static constinit std::atomic<int> known{-1};
  if (known < 0) known = find_next("sea_run_directory") != nullptr ? 1 : 0;
  return known != 0;
}

bool is_missing(At path) {
  auto* const ask_run = is_beside_run() ? next<"sea_run_lacks", bool(int, const char*)>() : nullptr;
  return ask_run != nullptr ? ask_run(path.dir, path.path)
                            : sys::call(SYS_faccessat, path.dir, path.path, F_OK) == -ENOENT;
}

long path_in_run(std::string_view real, char* out, size_t room) {
  auto* const ask_run =
      channel().is_in_run ? next<"sea_run_path", long(const char*, size_t, char*, size_t)>() : nullptr;
  return ask_run != nullptr ? ask_run(real.data(), real.size(), out, room) : 0;
}

}  // namespace sea::trace::preload
