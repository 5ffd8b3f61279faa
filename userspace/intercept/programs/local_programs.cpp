#include "intercept/programs/local_programs.h"

#include <alloca.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#include "intercept/programs/libraries.h"
#include "intercept/programs/library_needs.h"
#include "intercept/programs/local_code.h"
#include "intercept/programs/program.h"
#include "view/busy_programs.h"
#include "view/operations/open.h"
#include "view/peers.h"
#include "view/resolve/base_path.h"

namespace sea::view {
namespace {

struct Found {
  Text<1024> real;  // where the kernel finds it
  Handle<Local> local;
  bool needs_flush = false;  // for the kernel to find it by the job's path
};

// False if there is no such file, or it should not run from where it is.
bool find_program(Table& table, const char* path, Found& found) {
  const long result = with_location(table, {AT_FDCWD, path}, Follow::yes, [&](Location& at) -> Result {
    found.real.clear();
    found.local = {};
    found.needs_flush = static_cast<bool>(at.first_dirty);
    if (!at.managed) return found.real << at.for_kernel().path, 0;
    if (at.node.kind != Kind::file || at.trailing_slash) return -ENOEXEC;
    if (at.is_remote()) return hold(at, Purpose::change);
    if (table.read([&] { return table[at.node.local.ref].is_dirty(); })) {
      found = {{}, at.node.local, true};
      found.real << tier_path(at).view();
      flush_needed_libraries(at);
      return may_run_from_tier(at) && !is_open_to_write(tier_path(at)) ? 0 : -ENOEXEC;
    }
    if (!found.needs_flush) return found.real << path, 0;
    if (at.node.local) return -ENOEXEC;
    BasePath on_base{table, at.node.entry};
    found.real << on_base.whole();
    return on_base.error() != 0 ? on_base.error() : note_opened(at, false);
  });
  return result == 0 && !found.real.overflowed();
}

// It must see the view, where it gets its name. glibc's loader takes $ORIGIN from where the file really is.
bool may_run(Table& table, const Found& found, const char* name, const Program& program) {
  if (!program.is_served || last_component(name).empty() || is_named_apart(table, last_component(name)) ||
      is_container_runtime(last_component(name)))
    return false;
  if (!found.local) return true;
  return (program.needs_loader || !searches_from_origin(found.real.c_str())) && keep_for_mapping(table, found.local);
}

long with_executed(const char* name, const Execution& real, FunctionRef<long(const LocalExecution&)> execute) {
  const std::string_view whole_name{name, std::strlen(name) + 1};
  auto* definition = static_cast<char*>(alloca(kExecutedVariable.size() + 1 + whole_name.size()));
  char* value = std::ranges::copy(kExecutedVariable, definition).out;
  *value++ = '=';
  std::ranges::copy(whole_name, value);
  const size_t count = count_of(real.environment);
  auto** environment = static_cast<char**>(alloca((count + 2) * sizeof(char*)));
  environment[0] = definition;
  *std::copy_n(real.environment, count, environment + 1) = nullptr;
  return execute({{real.path, real.arguments, environment}, false});
}

}  // namespace

std::optional<long> execute_locally(Table& table, const Execution& wanted,
                                    FunctionRef<long(const LocalExecution&)> execute) {
  Found found;
  if (table.state().locals == 0 || !runs_code_locally(table) || !may_trap(table) ||
      !find_program(table, wanted.path, found) || !found.needs_flush ||
      sys::call(SYS_faccessat, AT_FDCWD, found.real.c_str(), X_OK) != 0)
    return {};
  const Program program = examine_to_run(table, found.real.c_str(), wanted.arguments);
  const char* interpreter = program.interpreter.c_str();
  const auto run = [&](const Execution& command, bool needs_loader) {
    if (needs_loader) return execute({{found.real.c_str(), command.arguments, command.environment}, true});
    // Slashes make the kernel's note of the path long enough for the job's own to be written over it.
    const size_t size = std::max(std::strlen(wanted.path), found.real.size());
    const size_t padding = found.real.view()[0] == '/' ? size - found.real.size() : 0;
    auto* padded = static_cast<char*>(alloca(size + 1));
    std::copy_n(found.real.c_str(), found.real.size() + 1, std::fill_n(padded, padding, '/'));
    return with_executed(wanted.path, {padded, command.arguments, command.environment}, execute);
  };
  if (program.interpreter.size() == 0)
    return may_run(table, found, wanted.path, program) ? std::optional{run(wanted, program.needs_loader)}
                                                       : std::nullopt;
  if (program.is_unintercepted || is_named_apart(table, last_component(wanted.path)) ||
      !find_program(table, interpreter, found))
    return {};
  const Program interpreting = examine_to_run(table, found.real.c_str(), nullptr);
  if (!may_run(table, found, interpreter, interpreting)) return {};
  return interpret(program, wanted, [&](const Execution& command) { return run(command, interpreting.needs_loader); });
}

void take_executed_name(char**& environment) {
  char** end = environment + count_of(environment);
  char** found = std::find_if(environment, end, [](std::string_view definition) {
    return starts_with(definition, kExecutedVariable) && starts_with(after(definition, kExecutedVariable.size()), "=");
  });
  if (found == end) return;
  const char* path = *found + kExecutedVariable.size() + 1;
  sys::call(SYS_prctl, PR_SET_NAME, last_component(path).data());
  // The kernel's own note of the path is the tier's.
  if (auto* noted = reinterpret_cast<char*>(getauxval(AT_EXECFN));
      noted != nullptr && std::strlen(noted) >= std::strlen(path))
    std::memmove(noted, path, std::strlen(path) + 1);
  *found += std::strlen(*found);  // Go still reads the whole array, and passes over what is empty
  // The array keeps its end, after which some programs look for the auxiliary vector.
  std::rotate(environment, found, found + 1);
  ++environment;
}

}  // namespace sea::view
