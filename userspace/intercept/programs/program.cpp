#include "intercept/programs/program.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "intercept/programs/startup_libraries.h"
#include "view/pass_through.h"
#include "view/resolve/container.h"

namespace sea::view {
namespace {

// torchrun starts workers only on its own node, where they see the view. Its options show whether other nodes have
// workers too. With none of these options it takes its orders from variables, as it does on a cluster.
bool torchrun_stays_here(char* const* arguments) {
  bool stays = false;
  for (; arguments != nullptr && *arguments != nullptr; ++arguments) {
    const std::string_view word = *arguments;
    if (starts_with(word, "--nnode")) {
      const size_t equals = word.find('=');
      const char* nodes = equals != std::string_view::npos ? *arguments + equals + 1 : arguments[1];
      return nodes != nullptr && is_one_of(nodes, {"1", "1:1"});
    }
    stays |= word == "--standalone" || (starts_with(word, "--nproc") && getenv("PET_NNODES") == nullptr);
  }
  return stays;
}

// These have other nodes do the work.
bool is_remote_launcher(const Table& table, std::string_view name, char* const* arguments) {
  if (name == "torchrun")
    return !table.settings().spans_nodes && table.settings().company == Company::none &&
           !torchrun_stays_here(arguments);
  // Simulation codes are called that too.
  if (name == "flux")
    return arguments != nullptr && arguments[0] != nullptr && arguments[1] != nullptr &&
           is_one_of(arguments[1], {"run", "submit", "bulksubmit", "batch", "alloc", "exec", "mini", "start"});
  // Each MPI has names of its own for its launcher, such as mpirun.mpich, mpirun_rsh and mpiexec.hydra.
  const bool is_mpi = starts_with(name, "mpirun") || starts_with(name, "mpiexec");
  return is_mpi ||
         is_one_of(name, {"srun",    "sbatch", "salloc",   "sbcast", "qsub", "pbsdsh", "pbs_tmrsh", "qrsh",    "bsub",
                          "blaunch", "lsrun",  "lsgrun",   "jsrun",  "lrun", "aprun",  "orterun",   "prterun", "prun",
                          "oshrun",  "ibrun",  "charmrun", "ssh",    "rsh",  "pdsh",   "clush"});
}

// Static or set-uid, but libraries run them just to ask a question: Nipype runs mount, and ctypes ldconfig.
bool is_harmless(std::string_view name, char* const* arguments) {
  const bool has_arguments = arguments != nullptr && arguments[0] != nullptr && arguments[1] != nullptr;
  if (name == "mount") return !has_arguments;
  if (name == "ldconfig" || name == "ldconfig.real") return has_arguments && std::string_view{arguments[1]} == "-p";
  return is_one_of(name, {"ping", "nvidia-modprobe", "ssh-keysign"});
}

// What the loader is asked to do when it is run as a command, as ldd runs it.
struct LoaderCommand {
  char* const* program = nullptr;  // its path, then its arguments
  bool only_inspects = false;
};

LoaderCommand parse_loader_command(char* const* arguments) {
  LoaderCommand command;
  if (arguments == nullptr || arguments[0] == nullptr) return command;
  for (++arguments; *arguments != nullptr && starts_with(*arguments, "--"); ++arguments) {
    command.only_inspects |= is_one_of(*arguments, {"--list", "--verify"});
    const bool takes_value = is_one_of(*arguments, {"--library-path", "--inhibit-rpath", "--audit", "--preload",
                                                    "--argv0", "--glibc-hwcaps-prepend", "--glibc-hwcaps-mask"});
    if (takes_value && arguments[1] != nullptr) ++arguments;
  }
  if (*arguments != nullptr) command.program = arguments;
  return command;
}

// The loader needs no permission to execute, and grants no privilege.
enum class Starter : uint8_t { kernel, loader };

Program examine_program(const Table& table, At path, char* const* arguments, Starter starter) {
  const bool by_kernel = starter == Starter::kernel;
  Program program;
  struct stat status {};
  program.error = sys::stat(path.dir, path.path, status, 0);
  if (program.error != 0 || !S_ISREG(status.st_mode) || (by_kernel && (status.st_mode & 0111) == 0)) return program;
  const std::string_view name = last_component(path.path);
  program.is_loader = is_glibc_loader(name);
  const bool has_library = !library_for_children(table).empty();
  if (is_harmless(name, arguments) || (program.is_loader && has_library)) return program;
  program.works_elsewhere = is_remote_launcher(table, name, arguments);
  program.is_unintercepted = program.works_elsewhere || is_named_unintercepted(table, name);

  ProgramFile file = read_program_file(path, status, program);
  if (!has_library && (file.linking == Linking::glibc || file.linking == Linking::go_with_glibc))
    file = {Linking::without_glibc, file.gains_privilege, status.st_nlink > 0};
  if (file.linking != Linking::none) {
    const bool has_way_in =
        file.linking == Linking::glibc || ((file.linking == Linking::go_with_glibc || (by_kernel && file.can_load)) &&
                                           !is_container_runtime(name) && may_trap(table));
    program.is_unintercepted |= !has_way_in || (by_kernel && file.gains_privilege);
    program.refuses_library = file.refuses_library;
    program.is_served = !program.is_unintercepted;
    program.is_plain = program.is_served && file.linking == Linking::glibc;
    program.needs_loader = program.is_served && file.linking == Linking::without_glibc;
  }
  return program;
}

// The loader itself reports a program that it cannot open.
int prepare_loader_command(Table& table, char* const* arguments) {
  const LoaderCommand command = parse_loader_command(arguments);
  if (command.program == nullptr) return 0;
  const char* path = command.program[0];
  if (flush_for_kernel(table, path, Follow::yes, KernelAccess::to_read).error != 0 || command.only_inspects) return 0;
  // A library names no loader, and so would pass for a static program.
  const std::string_view name = last_component(path);
  if (name.ends_with(".so") || name.find(".so.") != std::string_view::npos) return 0;
  const bool is_unintercepted =
      examine_program(table, {AT_FDCWD, path}, command.program, Starter::loader).is_unintercepted;
  return is_unintercepted ? begin_pass_through(table, name) : 0;
}

// Leaves in `interpreter` the program that the kernel will start in a script's place.
[[gnu::noinline]] int prepare_any_program(Table& table, const char* path, char* const* arguments, bool& is_plain,
                                          Text<256>& interpreter, PreparedExec& prepared) {
  for (int depth = 0; depth <= kMostInterpreters; ++depth) {
    const view::KernelFlush flushed = flush_for_kernel(table, path, Follow::yes, KernelAccess::to_read);
    if (flushed.error != 0) return flushed.error;
    prepared.is_managed |= flushed.is_managed;
    const Program program = examine_to_run(table, path, arguments);
    if (program.error != 0) return program.error;
    is_plain = depth == 0 && program.is_plain;
    prepared.needs_loader = program.needs_loader;
    prepared.refuses_library = program.refuses_library;
    if (program.is_unintercepted) return begin_pass_through(table, last_component(path));
    if (depth == 0 && is_glibc_loader(last_component(path))) {
      if (const int error = prepare_loader_command(table, arguments)) return error;
    }
    if (program.interpreter.size() == 0) break;
    interpreter = program.interpreter;
    path = interpreter.c_str();
  }
  return 0;
}

// Stands for one version of a program under one path outside the bases, for as long as the job makes no link outside
// them. Zero if there is no such thing.
uint64_t fingerprint_of(const Table& table, const char* path) {
  struct stat status {};
  if (path[0] != '/' || sys::stat(AT_FDCWD, path, status, 0) != 0) return 0;
  const std::array<uint64_t, 6> version{library_for_children(table).size(),
                                        status.st_dev,
                                        status.st_ino,
                                        static_cast<uint64_t>(to_nanoseconds(status.st_ctim)),
                                        static_cast<uint64_t>(status.st_size),
                                        table.header().outside_changes};
  return hash_bytes(path, hash_bytes({reinterpret_cast<const char*>(version.data()), sizeof version}, 0));
}

}  // namespace

bool is_named_unintercepted(const Table& table, std::string_view name) {
  std::string_view list = table[table.settings().named_unintercepted];
  for (std::string_view listed = take_component(list); !listed.empty(); listed = take_component(list)) {
    if (listed == name) return true;
  }
  return false;
}

bool is_named_apart(const Table& table, std::string_view name) {
  return is_named_unintercepted(table, name) || is_glibc_loader(name) || name == "flux" ||
         is_remote_launcher(table, name, nullptr);
}

Program examine_program(const Table& table, const char* path, char* const* arguments) {
  return examine_program(table, {AT_FDCWD, path}, arguments, Starter::kernel);
}

Program examine_to_run(Table& table, const char* path, char* const* arguments) {
  Program program = examine_program(table, path, arguments);
  const char* loader = program.dynamic_loader.c_str();
  if (loader[0] == '\0' || starts_with(loader, "/lib/") || starts_with(loader, "/lib64/") ||
      !Location{table, {AT_FDCWD, loader}, Follow::yes}.met_a_base)
    return program;
  flush_for_kernel(table, loader, Follow::yes, KernelAccess::to_read);
  program = examine_program(table, path, arguments);
  program.is_plain = false;
  return program;
}

bool may_trap(const Table& table) {
  return table.settings().loader.size != 0 &&
         allows_trap(table.header().has_debugger, table.header().hindering_filters);
}

PreparedExec prepare_exec(Table& table, const char* path, char* const* arguments, char* const* environment) {
  // A pipeline starts the same few programs again and again, so the run remembers those that need nothing.
  const uint64_t fingerprint = fingerprint_of(table, path);
  std::atomic<uint64_t>& slot = table.header().plain_programs[fingerprint % table.header().plain_programs.size()];
  PreparedExec prepared;
  Text<256> interpreter;
  if (fingerprint == 0 || slot.load(std::memory_order_relaxed) != fingerprint) {  // the word is all that it says
    bool is_plain = false;
    if (const int error = prepare_any_program(table, path, arguments, is_plain, interpreter, prepared)) return {error};
    if (is_plain && !prepared.is_managed && fingerprint != 0 &&
        !Location{table, {AT_FDCWD, path}, Follow::yes}.met_a_base)
      slot = fingerprint;
  }
  // Once the run is over, the new program will not know what a placeholder is.
  if (table.state().phase != Phase::caching) {
    prepared.error = settle_working_directory(table);
  } else if (!prepared.needs_loader) {
    prepared.error = flush_startup_libraries(table, interpreter.size() != 0 ? interpreter.c_str() : path, environment);
  }
  return prepared;
}

}  // namespace sea::view
