// Starting programs. Each is announced from outside as well, so that the collector learns of one that never loads
// this library.
#include "trace/collect/preload/guest/programs.h"

#include <sys/auxv.h>
#include <unistd.h>
#include <wordexp.h>

#include <cstdio>

#include "trace/collect/preload/guest/descriptors.h"
#include "trace/collect/preload/guest/paths.h"
#include "trace/collect/preload/guest/threads.h"

extern "C" void* __libc_stack_end __attribute__((weak));

namespace sea::trace::preload {
namespace {

void announce(Message message, At path, const Launch& how) {
  Scratch file;
  Scratch line;
  if (path.path != nullptr && (!how.searches_path || std::strchr(path.path, '/') != nullptr)) make_absolute(path, file);
  for (char* const* word = how.arguments; word != nullptr && *word != nullptr; ++word) {
    const size_t room = Scratch::kLargest - line.view().size();
    if (room == 0 || !line.append({*word, std::min(strnlen(*word, room) + 1, room)})) break;
  }
  struct stat input {};
  message.value = message.kind != Message::spawned && sys::fstat(STDIN_FILENO, input) == 0 && S_ISFIFO(input.st_mode);
  send(message, {file.view(), line.view()});
}

void with_complete_environ(FunctionRef<void()> start_shell) {
  if (!is_tracing()) return start_shell();
  ++process_state().sharings;
  with_trace_variables(environ, [&](char* const* complete) { return with_environ(complete, start_shell), 0L; });
}

template <Symbol Name>
int execute_file(const char* file, const Launch& how) {
  const auto exec = [&](char* const* complete) -> long { return call_next<Name>(file, how.arguments, complete); };
  return static_cast<int>(execute(exec, here(file), how));
}

}  // namespace

// Another library's constructor may bring this about before ours is given the arguments. They are where the kernel
// put them, after their count.
void announce_start() {
  auto* const stack = &__libc_stack_end != nullptr ? static_cast<char**>(__libc_stack_end) : nullptr;
  const std::array<char*, 2> name_alone{program_invocation_name, nullptr};
  const bool found = stack != nullptr && stack[1] == program_invocation_name;
  announce({.kind = Message::started, .time = now()}, here(reinterpret_cast<const char*>(getauxval(AT_EXECFN))),
           {found ? stack + 1 : name_alone.data()});
}

long execute(FunctionRef<long(char* const*)> exec, At path, const Launch& how) {
  if (!is_tracing()) return exec(how.environment);
  ++process_state().sharings;  // after vfork, this is how the parent learns of it
  if (owns_state()) {
    settle(0, kMostDescriptors);
    report_mutex_wait();
  }
  const Nanoseconds start = now();
  announce({.kind = Message::executing, .time = start}, path, how);
  const long result = with_trace_variables(how.environment, exec);
  send({.kind = Message::exec_failed, .time = now()});
  if (!how.searches_path) note_path_call({result, start, now() - start}, PathCall::look_up, path);
  return result;
}

SEA_WRAP(int, execve, (const char* path, char* const* arguments, char* const* environment)) {
  return execute_file<"execve">(path, {arguments, environment});
}

SEA_WRAP(int, execvpe, (const char* file, char* const* arguments, char* const* environment)) {
  return execute_file<"execvpe">(file, {arguments, environment, true});
}

SEA_WRAP(long, execveat, (int dir, const char* path, char* const* arguments, char* const* environment, int flags)) {
  return execute(
      [&](char* const* complete) -> long { return call_next<"execveat">(dir, path, arguments, complete, flags); },
      {dir, path}, {arguments, environment});
}

SEA_WRAP(long, fexecve, (int fd, char* const* arguments, char* const* environment)) {
  return execute([&](char* const* complete) -> long { return call_next<"fexecve">(fd, arguments, complete); }, {fd, ""},
                 {arguments, environment});
}

SEA_WRAP(int, system, (const char* command)) {
  int status = 0;
  with_complete_environ([&] { status = call_next<"system">(command); });
  return status;
}

SEA_WRAP(FILE*, popen, (const char* command, const char* mode)) {
  FILE* stream = nullptr;
  with_complete_environ([&] { stream = call_next<"popen", FILE*>(command, mode); });
  return stream;
}
SEA_ALIAS(_IO_popen, popen);

SEA_WRAP(int, wordexp, (const char* words, wordexp_t* result, int flags)) {
  int status = 0;
  with_complete_environ([&] { status = call_next<"wordexp">(words, result, flags); });
  return status;
}

}  // namespace sea::trace::preload

int sea::preload::spawn(SpawnFunction* next_definition, pid_t* started, const char* file,
                        const posix_spawn_file_actions_t* actions, const posix_spawnattr_t* attributes,
                        const Launch& how) {
  using namespace trace::preload;
  if (!is_tracing()) return next_definition(started, file, actions, attributes, how.arguments, how.environment);
  ++process_state().sharings;
  pid_t own_copy = 0;
  pid_t* const child = started != nullptr ? started : &own_copy;
  const Nanoseconds start = now();
  const long error = with_trace_variables(how.environment, [&](char* const* complete) -> long {
    return next_definition(child, file, actions, attributes, how.arguments, complete);
  });
  const int saved = errno;
  const pid_t id = error != 0 ? -1 : how.gives_descriptor ? call_next<"pidfd_getpid">(*child) : *child;
  errno = saved;
  if (id > 0)
    announce({.kind = Message::spawned, .time = start, .subject = static_cast<uint32_t>(id)}, here(file), how);
  return static_cast<int>(error);
}
