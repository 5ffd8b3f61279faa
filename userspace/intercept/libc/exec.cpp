// The exec family.
#include "intercept/libc/exec.h"

#include <alloca.h>
#include <unistd.h>

#include "intercept/libc/calls.h"
#include "intercept/libc/environment.h"
#include "intercept/libc/named_files.h"
#include "intercept/programs/execution.h"
#include "intercept/programs/libraries.h"
#include "intercept/programs/local_programs.h"
#include "intercept/programs/program.h"
#include "intercept/programs/startup_libraries.h"
#include "view/busy_programs.h"
#include "view/clients.h"
#include "view/migration/descriptor_swap.h"

namespace sea::preload {
namespace {

constexpr const char* kShell = "/bin/sh";

[[gnu::noinline]] long prepare_managed_program(view::Table& table, const char* path) {
  return view::with_location(table, here(path), view::Follow::yes, [](view::Location& at) -> view::Result {
    if (!at.managed) return 0;
    view::flush_needed_libraries(at);
    return view::check_closed(at);
  });
}

long exec_path(view::Table& table, const char* path, FunctionRef<long(char* const*)> replace_process,
               char* const* arguments, char* const* environment) {
  if (path == nullptr) return -EFAULT;
  const view::PreparedExec prepared = view::prepare_exec(table, path, arguments, environment);
  if (prepared.error != 0) return prepared.error;
  if (const long error = prepared.is_managed ? prepare_managed_program(table, path) : 0) return error;
  prepare_named_files(table, environment);
  view::catch_up(table);
  const auto with_environment =
      prepared.refuses_library && !prepared.needs_loader ? without_library : with_run_variables;
  return with_environment(environment, [&](char* const* complete) {
    if (prepared.needs_loader) return view::execute_in_loader(table, {path, arguments, complete});
    long result = replace_process(complete);
    // The kernel lets go of a file that the mover has closed a moment later.
    for (int attempt = 0; result == -ETXTBSY && prepared.is_managed && attempt < 20; ++attempt) {
      if (attempt == 0 && table.header().migrations_open != 0) view::ask(table, view::RequestType::review_moves);
      sys::sleep(5 * kMillisecond);
      result = replace_process(complete);
    }
    return result;
  });
}

// Nothing if the program must run from the base after all, as when its file has just left its tier.
[[gnu::noinline]] std::optional<long> exec_without_flush(view::Table& table, const view::Execution& wanted) {
  const std::optional<long> result =
      view::execute_locally(table, wanted, [&](const view::LocalExecution& real) -> long {
        if (const int error = real.needs_loader ? 0 : view::flush_startup_libraries(table, real.path, real.environment))
          return error;
        prepare_named_files(table, real.environment);
        view::catch_up(table);
        return with_run_variables(real.environment, [&](char* const* complete) {
          return real.needs_loader
                     ? view::load(view::loader_for_children(table), {real.path, real.arguments, complete}, wanted.path)
                     : sys::call(SYS_execve, real.path, real.arguments, complete);
        });
      });
  const long error = -result.value_or(0);
  return error == ENOENT || error == ETXTBSY ? std::nullopt : result;
}

long exec_by_name(view::Table& table, const view::Execution& wanted) {
  if (wanted.path != nullptr && !view::is_system_program(wanted.path)) {
    if (const std::optional<long> result = exec_without_flush(table, wanted)) return *result;
  }
  return view::with_kernel_paths(table, wanted, [&](const view::Execution& real) {
    return exec_path(
        table, real.path,
        [&](char* const* complete) { return sys::call(SYS_execve, real.path, real.arguments, complete); },
        real.arguments, real.environment);
  });
}

// The path is kept if it can be made to lead to the base, since a script sees it.
[[gnu::noinline]] long exec_through_proc(view::Table& table, const view::Execution& wanted) {
  view::flush_for_kernel(table, wanted.path, view::Follow::yes, view::KernelAccess::path_only);
  return exec_by_name(table, {view::KernelPath{table, wanted.path}.c_str(), wanted.arguments, wanted.environment});
}

long execute(const char* path, char* const* arguments, char* const* environment) {
  const Handled handled = calls::exec(here(path), arguments, environment, 0);
  return handled ? *handled : sys::call(SYS_execve, path, arguments, environment);
}

long launch_file(const char* path, const Launch& how) {
  const long result = execute(path, how.arguments, how.environment);
  if (result != -ENOEXEC || !how.falls_back_to_shell) return result;
  const size_t count = std::max<size_t>(view::count_of(how.arguments), 1);
  auto** arguments = static_cast<const char**>(alloca((count + 2) * sizeof(char*)));
  arguments[0] = kShell;
  arguments[1] = path;
  for (size_t index = 1; index < count; ++index) arguments[index + 1] = how.arguments[index];
  arguments[count + 1] = nullptr;
  return execute(kShell, const_cast<char* const*>(arguments), how.environment);
}

}  // namespace

Handled calls::exec(At path, char* const* arguments, char* const* environment, int flags) {
  view::Table* run = current_run();
  if (run == nullptr) return std::nullopt;
  if (flags == 0 && (path.dir == AT_FDCWD || path.path == nullptr || path.path[0] == '/')) {
    const view::Execution wanted{path.path, arguments, environment};
    return needs_kernel_path(path.path) && !has_mount() ? exec_through_proc(*run, wanted) : exec_by_name(*run, wanted);
  }
  // By descriptor: the kernel would run the tier's copy, or look in a placeholder, so these go by name.
  PathText real;  // not pooled: after vfork, a buffer held across exec would never be given back
  const auto name = descriptor_path(path.dir);
  const bool whole = names_descriptor(path, flags);
  const Handled found = route(
      whole ? here(name.c_str()) : path, whole ? view::Follow::yes : follow_for(flags),
      [&](view::Location& at) -> view::Result {
        if (at.node.kind == view::Kind::none || at.node.kind == view::Kind::symlink)
          return at.node.entry && at.node.kind != view::Kind::none ? -ELOOP : -ENOENT;
        return run->read([&] { return view::path_of(*run, at.node.entry.ref, {}, view::From::root, real), 0; });
      },
      [&](At outside) -> long { return real << outside.path, 0; });
  if (found == 0) return exec(here(real.c_str()), arguments, environment, 0);
  if (found) return found;
  if (path.dir != AT_FDCWD && (whole || path.path[0] != '/')) real << name.view() << (whole ? "" : "/");
  if (!whole) real << path.path;
  return exec_path(
      *run, real.c_str(),
      [&](char* const* complete) { return sys::call(SYS_execveat, path.dir, path.path, arguments, complete, flags); },
      arguments, environment);
}

long launch(const char* file, const Launch& how) {
  return try_each_path(file, how, [&](const char* path) { return launch_file(path, how); });
}

SEA_WRAP(int, execve, (const char* path, char* const* arguments, char* const* environment)) {
  return or_next<"execve">(calls::exec(here(path), arguments, environment, 0), path, arguments, environment);
}
SEA_WRAP(int, execveat, (int dir, const char* path, char* const* arguments, char* const* environment, int flags)) {
  return or_next<"execveat">(calls::exec({dir, path}, arguments, environment, flags), dir, path, arguments, environment,
                             flags);
}
SEA_WRAP(int, fexecve, (int fd, char* const* arguments, char* const* environment)) {
  return or_next<"fexecve">(fd < 0 ? std::nullopt : calls::exec({fd, ""}, arguments, environment, AT_EMPTY_PATH), fd,
                            arguments, environment);
}
SEA_WRAP(int, execvpe, (const char* file, char* const* arguments, char* const* environment)) {
  return or_next<"execvpe">(in_run() ? Handled{launch(file, {arguments, environment, true, true})} : std::nullopt, file,
                            arguments, environment);
}
}  // namespace sea::preload
