#include "intercept/programs/execution.h"

#include <alloca.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "intercept/programs/program.h"
#include "support/fd.h"
#include "view/pass_through.h"
#include "view/resolve/container.h"

namespace sea::view {
namespace {

using Execute = FunctionRef<long(const Execution&)>;

// Where `word` names the mount directory, from `start` on: whole, or as a part of an option, list or line of shell.
size_t find_mention(std::string_view word, std::string_view mount, size_t start) {
  constexpr std::string_view kSeparators = " \t\n=:,;'\"<>|&()";
  const auto separates = [&](char c) { return kSeparators.find(c) != std::string_view::npos; };
  for (size_t at = start; (at = word.find(mount, at)) != std::string_view::npos; ++at) {
    const size_t end = at + mount.size();
    const bool starts = at == 0 || separates(word[at - 1]) || (at == 2 && word[0] == '-');
    if (starts && (end == word.size() || word[end] == '/' || separates(word[end]))) return at;
  }
  return std::string_view::npos;
}

// Copies those of `words` that start with `prefix`, with the base in the mount directory's place. Returns the bytes
// that this takes, and writes only if there is an `out`.
size_t respell(const Table& table, char* const* words, std::string_view prefix, char** list, char* out) {
  const std::string_view mount = table[table.settings().mount];
  size_t size = 0;
  const auto add = [&](std::string_view part) {
    if (out != nullptr) std::copy(part.begin(), part.end(), out + size);
    size += part.size();
  };
  for (; words != nullptr && *words != nullptr; ++words) {
    const std::string_view word = *words;
    size_t at = starts_with(word, prefix) ? find_mention(word, mount, 0) : std::string_view::npos;
    if (out != nullptr) *list++ = at == std::string_view::npos ? *words : out + size;
    size_t done = 0;
    for (; at != std::string_view::npos; at = find_mention(word, mount, done)) {
      add(after(before(word, at), done));
      add(table[table.settings().bases[0].path]);
      done = at + mount.size();
    }
    if (done > 0) add({word.data() + done, word.size() - done + 1});
  }
  if (out != nullptr) *list = nullptr;
  return size;
}

long with_respelled(const Table& table, char* const* words, std::string_view prefix,
                    FunctionRef<long(char* const*)> use) {
  constexpr size_t kMostOnStack = 8 << 10;
  const size_t text_size = respell(table, words, prefix, nullptr, nullptr);
  if (text_size == 0) return use(words);
  const size_t list_size = (count_of(words) + 1) * sizeof(char*);
  const size_t size = list_size + text_size;
  const long mapped = size > kMostOnStack ? sys::call(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE,
                                                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                          : 0;
  if (mapped < 0) return mapped;
  auto** list = static_cast<char**>(mapped != 0 ? reinterpret_cast<void*>(mapped) : alloca(size));
  respell(table, words, prefix, list, reinterpret_cast<char*>(list) + list_size);
  const long result = use(list);
  if (mapped != 0) sys::call(SYS_munmap, mapped, size);
  return result;
}

// The kernel would not find an interpreter in the mount directory, and would give it the script's path on the base.
bool needs_interpreting_here(Table& table, const Program& script, const KernelPath& path) {
  if (script.interpreter.size() == 0 || script.is_unintercepted) return false;
  const KernelPath interpreter{table, script.interpreter.c_str()};
  return path.differs() || interpreter.differs() ||
         examine_program(table, interpreter.c_str(), nullptr).is_unintercepted;
}

// `sea SUBCOMMAND -- PATH`, and then the program's arguments from `first` on.
long through_sea(const Table& table, const char* subcommand, const Execution& wanted, size_t first, Execute execute) {
  const size_t count = count_of(wanted.arguments);
  auto** arguments = static_cast<const char**>(alloca((count + 5) * sizeof(char*)));
  const char* sea = table[table.settings().program].data();
  const char** end = std::ranges::copy(std::array{sea, subcommand, "--", wanted.path}, arguments).out;
  for (size_t index = first; index < count; ++index) *end++ = wanted.arguments[index];
  *end = nullptr;
  return execute({sea, const_cast<char* const*>(arguments), wanted.environment});
}

// Whether `sea step` may be able to give its tasks runs of their own.
bool is_step_launcher(const Table& table, const Execution& wanted) {
  const std::string_view name = last_component(wanted.path);
  if (!starts_with(name, "mpirun") && !starts_with(name, "mpiexec") &&
      !is_one_of(name, {"srun", "orterun", "prterun", "torchrun"}))
    return false;
  if (has_mount(table) || own_container() != nullptr || is_named_unintercepted(table, name) ||
      count_of(wanted.arguments) == 0 || table.state().phase != Phase::caching)
    return false;
  const Program program = examine_program(table, wanted.path, wanted.arguments);
  return program.works_elsewhere && !program.refuses_library &&
         sys::call(SYS_faccessat, AT_FDCWD, wanted.path, X_OK) == 0 &&
         sys::call(SYS_faccessat, AT_FDCWD, table[table.settings().program].data(), X_OK) == 0;
}

long translate(Table& table, const Execution& wanted, Execute execute, int interpreters_left) {
  if (interpreters_left < 0) return -ELOOP;
  if (const int error = flush_for_kernel(table, wanted.path, Follow::yes, KernelAccess::to_read).error) return error;
  const KernelPath path{table, wanted.path};
  const Program program = examine_program(table, path.c_str(), wanted.arguments);
  if (needs_interpreting_here(table, program, path)) {
    if (const long error = sys::call(SYS_faccessat, AT_FDCWD, path.c_str(), X_OK)) return error;
    return interpret(program, wanted, [&](const Execution& interpreter) {
      return translate(table, interpreter, execute, interpreters_left - 1);
    });
  }
  // What starts on another node may be a run of its own, with the same mount directory.
  const bool sees_only_base = program.is_unintercepted && !program.works_elsewhere;
  const auto with_arguments = [&](char* const* arguments) {
    return with_respelled(table, wanted.environment, sees_only_base ? "" : "LD_", [&](char* const* environment) {
      return execute({path.c_str(), arguments, environment});
    });
  };
  return sees_only_base || program.is_loader ? with_respelled(table, wanted.arguments, "", with_arguments)
                                             : with_arguments(wanted.arguments);
}

}  // namespace

long execute_in_loader(Table& table, const Execution& wanted) {
  long result = load(loader_for_children(table), wanted, wanted.path);
  // A sandbox may hide the loader.
  if (sys::call(SYS_faccessat, AT_FDCWD, loader_for_children(table), X_OK) == 0) return result;
  result = begin_pass_through(table, last_component(wanted.path));
  return result != 0 ? result : sys::call(SYS_execve, wanted.path, wanted.arguments, wanted.environment);
}

long with_kernel_paths(Table& table, const Execution& wanted, Execute execute) {
  if (wanted.path != nullptr && is_container_engine(wanted.path) && !has_mount(table) && own_container() == nullptr &&
      is_beyond_preload(wanted.path) && sys::call(SYS_faccessat, AT_FDCWD, wanted.path, X_OK) == 0)
    return through_sea(table, "contain", wanted, 1, execute);
  // Open MPI looks at the name that it is called by.
  if (wanted.path != nullptr && is_step_launcher(table, wanted)) return through_sea(table, "step", wanted, 0, execute);
  return has_mount(table) && wanted.path != nullptr ? translate(table, wanted, execute, kMostInterpreters)
                                                    : execute(wanted);
}

}  // namespace sea::view
