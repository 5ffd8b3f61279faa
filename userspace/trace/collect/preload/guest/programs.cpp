// Starting programs. Each is announced from outside as well, so that the collector learns of one that never loads
// this library and cannot start in the loader.
#include "trace/collect/preload/guest/programs.h"

#include <unistd.h>
#include <wordexp.h>

#include <cstdio>

#include "trace/collect/preload/guest/descriptors.h"
#include "trace/collect/preload/guest/paths.h"
#include "trace/collect/preload/guest/threads.h"
#include "trace/collect/preload/loading.h"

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

// A run has a loader of its own, and the program may be the first of one.
bool may_load(char* const* environment) {
  return channel().traps && !is_beside_run() && find_variable(environment, "SEA_RUN") == nullptr;
}

// Gives `use` the path that libc would execute, if its program needs the loader.
void with_loadable_path(const char* file, const Launch& how, FunctionRef<void(const char*)> use) {
  if (file == nullptr) return;
  const auto attempt = [&](const char* path) { return needs_loader(channel(), path) ? use(path) : void(), 0L; };
  if (!how.searches_path) return void(attempt(file));
  try_each_path(file, how, [&](const char* path) -> long {
    struct stat status {};
    if (const long error = sys::stat(AT_FDCWD, path, status, 0)) return error;
    return S_ISREG(status.st_mode) && sys::call(SYS_faccessat, AT_FDCWD, path, X_OK) == 0 ? attempt(path) : -EACCES;
  });
}

// By the name that the kernel would give it. A script is left to the kernel, since its descriptor may close on exec.
[[gnu::noinline]] void load_by_descriptor(At path, const Launch& how) {
  PathText name{"/dev/fd/"};
  name.number(path.dir) << (path.path[0] != '\0' ? "/" : "") << path.path;
  if (!name.overflowed() && needs_loader(channel(), name.c_str(), 0))
    view::load(channel().loader.data(), {name.c_str(), how.arguments, how.environment}, name.c_str());
}

// Returns if the program needs no loader, or cannot have it. The job's own call then gives the answer.
void try_to_load(At path, const Launch& how, int flags) {
  if (path.path == nullptr || (flags & ~AT_EMPTY_PATH) != 0 || !may_load(how.environment)) return;
  if (path.path[0] == '\0' && flags == 0) return;
  if (path.dir != AT_FDCWD && path.path[0] != '/') return load_by_descriptor(path, how);
  with_loadable_path(path.path, how, [&](const char* found) {
    view::load(channel().loader.data(), {found, how.arguments, how.environment}, found);
  });
}

long launch_in_child(const char* file, const Launch& how) {
  return try_each_path(file, how, [&](const char* path) -> long {
    return execute_file<"execve">(path, {how.arguments, how.environment}), -errno;
  });
}

// Only the child itself can hand the loader its program, or tell what a relative path means once it has moved.
bool needs_own_child(const char* file, const posix_spawn_file_actions_t* actions, const Launch& how) {
  if (file == nullptr || !may_load(how.environment)) return false;
  const bool is_relative = file[0] != '/' && (!how.searches_path || std::strchr(file, '/') != nullptr);
  if (is_relative && changes_directory(actions)) return !how.falls_back_to_shell;
  bool is_loadable = false;
  with_loadable_path(file, how, [&](const char*) { is_loadable = true; });
  return is_loadable;
}

}  // namespace

void announce_start(const char* path, char* const* arguments) {
  announce({.kind = Message::started, .time = now()}, here(path), {arguments});
}

long execute(FunctionRef<long(char* const*)> exec, At path, const Launch& how, int flags) {
  if (!is_tracing()) return exec(how.environment);
  ++process_state().sharings;  // after vfork, this is how the parent learns of it
  if (owns_state()) {
    settle(0, kMostDescriptors);
    report_mutex_wait();
  }
  const Nanoseconds start = now();
  announce({.kind = Message::executing, .time = start}, path, how);
  const long result = with_trace_variables(how.environment, [&](char* const* complete) {
    try_to_load(path, {how.arguments, complete, how.searches_path}, flags);
    return exec(complete);
  });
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
      {dir, path}, {arguments, environment}, flags);
}

SEA_WRAP(long, fexecve, (int fd, char* const* arguments, char* const* environment)) {
  return execute([&](char* const* complete) -> long { return call_next<"fexecve">(fd, arguments, complete); }, {fd, ""},
                 {arguments, environment}, AT_EMPTY_PATH);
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
  if (needs_own_child(file, actions, how)) {
    if (const auto error = spawn_by_steps({launch_in_child}, started, file, actions, attributes, how)) return *error;
  }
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
