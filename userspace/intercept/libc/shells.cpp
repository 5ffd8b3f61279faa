// system, popen and wordexp start a shell from inside libc, with the process's own environment.
#include <unistd.h>
#include <wordexp.h>

#include <cstdio>

#include "intercept/libc/environment.h"
#include "intercept/libc/growth.h"
#include "view/core_dumps.h"
#include "view/pass_through.h"

namespace sea::preload {
namespace {

void with_complete_environ(FunctionRef<void()> start_shell) {
  view::Table* run = current_run();
  if (run == nullptr) return start_shell();
  if (run->state().phase != view::Phase::caching) view::settle_working_directory(*run);
  with_run_variables(environ, [&](char* const* complete) -> long {
    with_environ(complete, start_shell);
    return 0;
  });
  view::catch_up(*run);
}

// The shell may have become the program that it was asked to run.
int after_shell(int status) {
  if (view::says_core_was_dumped(status) && in_run()) view::notice_core_dumps(*current_run());
  return status;
}

}  // namespace

SEA_WRAP(int, system, (const char* command)) {
  int status = 0;
  with_complete_environ([&] { status = call_next<"system">(command); });
  return after_shell(status);
}

SEA_WRAP(FILE*, popen, (const char* command, const char* mode)) {
  FILE* stream = nullptr;
  with_complete_environ([&] { stream = next<"popen", FILE*(const char*, const char*)>()(command, mode); });
  return stream;
}
SEA_ALIAS(_IO_popen, popen);

SEA_WRAP(int, pclose, (FILE * stream)) { return after_shell(call_next<"pclose">(stream)); }

SEA_WRAP(int, wordexp, (const char* words, wordexp_t* result, int flags)) {
  // Its patterns are matched inside libc, against the base.
  view::Table* run = std::strpbrk(words, "*?[") != nullptr ? current_run() : nullptr;
  const bool passes_through = run != nullptr && !view::is_unintercepted(*run);
  if (passes_through) view::begin_pass_through(*run, "wordexp");
  int status = 0;
  with_complete_environ([&] { status = call_next<"wordexp">(words, result, flags); });
  if (passes_through) view::end_pass_through(*run);
  return status;
}

}  // namespace sea::preload
