#include "intercept/programs/loading.h"

#include <alloca.h>
#include <unistd.h>

#include "support/fd.h"

namespace sea::view {

long interpret(const Script& script, const Execution& wanted, FunctionRef<long(const Execution&)> execute) {
  const size_t count = count_of(wanted.arguments);
  auto** arguments = static_cast<const char**>(alloca((count + 4) * sizeof(char*)));
  const char** end = arguments;
  *end++ = script.interpreter.c_str();
  if (script.interpreter_option.size() > 0) *end++ = script.interpreter_option.c_str();
  *end++ = wanted.path;
  for (size_t index = 1; index < count; ++index) *end++ = wanted.arguments[index];
  *end = nullptr;
  return execute({arguments[0], const_cast<char* const*>(arguments), wanted.environment});
}

// The loader gets a descriptor, since the parent may remove the program as soon as it has been executed.
long load(const char* loader, const Execution& wanted, const char* name, int interpreters_left) {
  if (interpreters_left < 0) return -ELOOP;
  if (const long error = sys::call(SYS_faccessat, AT_FDCWD, wanted.path, X_OK)) return error;
  Script script;
  if (struct stat status{}; sys::stat(AT_FDCWD, wanted.path, status, 0) == 0 && S_ISREG(status.st_mode))
    read_program_file({AT_FDCWD, wanted.path}, status, script);
  if (script.interpreter.size() > 0) {
    return interpret(script, wanted, [&](const Execution& interpreter) {
      return load(loader, interpreter, name, interpreters_left - 1);
    });
  }
  const Fd file{sys::open(AT_FDCWD, wanted.path, O_RDONLY)};
  if (!file) return file.get();
  Text<32> start{kLoadVariable};
  (start << "=").number(file.get()) << " ";
  const std::string_view whole_name{name, std::strlen(name) + 1};
  auto* request = static_cast<char*>(alloca(start.size() + whole_name.size()));
  std::ranges::copy(whole_name, std::ranges::copy(start.view(), request).out);
  const size_t count = count_of(wanted.environment);
  auto** environment = static_cast<char**>(alloca((count + 2) * sizeof(char*)));
  environment[0] = request;
  *std::copy_n(wanted.environment, count, environment + 1) = nullptr;
  return sys::call(SYS_execve, loader, wanted.arguments, environment);
}

}  // namespace sea::view
