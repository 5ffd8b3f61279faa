// The spellings of exec that lead to execve and execvpe.
#include <alloca.h>
#include <unistd.h>

#include <cstdarg>

#include "intercept/common/symbols.h"

namespace sea::preload {
namespace {

// Gathers the arguments of execl and its kin. `use` also gets what follows them, for execle.
template <class Use>
int with_argument_list(const char* first, va_list rest, const Use& use) {
  va_list counting;
  va_copy(counting, rest);
  size_t count = 0;
  for (const char* argument = first; argument != nullptr; argument = va_arg(counting, const char*)) ++count;
  va_end(counting);
  auto** arguments = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (size_t index = 1; index <= count; ++index) arguments[index] = va_arg(rest, char*);
  return use(arguments, rest);
}

}  // namespace

SEA_WRAP(int, execv, (const char* path, char* const* arguments)) { return ::execve(path, arguments, environ); }
SEA_WRAP(int, execvp, (const char* file, char* const* arguments)) { return ::execvpe(file, arguments, environ); }

SEA_WRAP(int, execl, (const char* path, const char* first, ...)) {
  va_list rest;
  va_start(rest, first);
  const int result =
      with_argument_list(first, rest, [&](char** arguments, va_list) { return sea_wrap_execv(path, arguments); });
  va_end(rest);
  return result;
}
SEA_WRAP(int, execlp, (const char* file, const char* first, ...)) {
  va_list rest;
  va_start(rest, first);
  const int result =
      with_argument_list(first, rest, [&](char** arguments, va_list) { return sea_wrap_execvp(file, arguments); });
  va_end(rest);
  return result;
}
SEA_WRAP(int, execle, (const char* path, const char* first, ...)) {
  va_list rest;
  va_start(rest, first);
  const int result = with_argument_list(
      first, rest, [&](char** arguments, va_list last) { return ::execve(path, arguments, va_arg(last, char**)); });
  va_end(rest);
  return result;
}

}  // namespace sea::preload
