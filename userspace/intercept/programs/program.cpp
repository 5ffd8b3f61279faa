#include "intercept/programs/program.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "support/fd.h"
#include "view/migration/descriptors.h"
#include "view/pass_through.h"

namespace sea::view {
namespace {

#ifdef __x86_64__
constexpr uint16_t kMachine = EM_X86_64;
#else
constexpr uint16_t kMachine = EM_AARCH64;
#endif

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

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
  if (name == "torchrun") return !table.settings().spans_nodes && !torchrun_stays_here(arguments);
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

// What these start sees other mounts, or is started by a daemon.
bool is_container_runtime(std::string_view name) {
  return is_container_engine(name) ||
         is_one_of(name, {"docker", "docker-compose", "podman", "podman-hpc", "nerdctl", "buildah", "ctr", "runc",
                          "crun", "kubectl", "sarus", "shifter"});
}

// Its tools are static, and must know of every mapping in their process.
bool is_valgrind(std::string_view name) { return name.ends_with("-amd64-linux"); }

bool is_listed(std::string_view name, std::string_view list) {
  for (std::string_view listed = take_component(list); !listed.empty(); listed = take_component(list)) {
    if (listed == name) return true;
  }
  return false;
}

// Static or set-uid, but libraries run them just to ask a question: Nipype runs mount, and ctypes ldconfig.
bool is_harmless(std::string_view name, char* const* arguments) {
  const bool has_arguments = arguments != nullptr && arguments[0] != nullptr && arguments[1] != nullptr;
  if (name == "mount") return !has_arguments;
  if (name == "ldconfig" || name == "ldconfig.real") return has_arguments && std::string_view{arguments[1]} == "-p";
  return is_one_of(name, {"ping", "nvidia-modprobe", "ssh-keysign"});
}

bool is_glibc_loader(std::string_view name) {
  return starts_with(name, "ld-linux") || starts_with(name, "ld-lsb") || starts_with(name, "ld-2.") || name == "ld.so";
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

long read_at(int fd, void* out, size_t size, uint64_t offset) { return sys::call(SYS_pread64, fd, out, size, offset); }

// The loader ignores LD_PRELOAD in a program that gains privilege.
bool gains_privilege(int fd, const struct stat& status) {
  const auto user = sys::call(SYS_getuid);
  if ((status.st_mode & S_ISUID) != 0 && status.st_uid != user) return true;
  if ((status.st_mode & S_ISGID) != 0 && (status.st_mode & S_IXGRP) != 0 && status.st_gid != sys::call(SYS_getgid))
    return true;
  return user != 0 && status.st_uid == 0 && sys::call(SYS_fgetxattr, fd, "security.capability", nullptr, 0) > 0;
}

// The dynamic loader that a program names, if any.
Text<512> loader_of(int fd, const Elf64_Ehdr& header) {
  std::array<Elf64_Phdr, 16> segments;
  for (size_t first = 0; first < header.e_phnum; first += segments.size()) {
    const long size = read_at(fd, segments.data(), sizeof segments, header.e_phoff + first * sizeof(Elf64_Phdr));
    const size_t count = std::min<size_t>(header.e_phnum - first, std::max(size, 0L) / sizeof(Elf64_Phdr));
    for (const Elf64_Phdr& segment : std::span{segments}.first(count)) {
      if (segment.p_type != PT_INTERP) continue;
      std::array<char, 512> path{};
      read_at(fd, path.data(), std::min<size_t>(segment.p_filesz, path.size() - 1), segment.p_offset);
      return Text<512>{path.data()};
    }
    if (count < segments.size()) break;
  }
  return {};
}

// Go makes its own system calls, even when it links libc.
bool is_go(int fd, const Elf64_Ehdr& header) {
  Elf64_Shdr table{};
  if (header.e_shstrndx == SHN_UNDEF ||
      read_at(fd, &table, sizeof table, header.e_shoff + header.e_shstrndx * sizeof table) != sizeof table)
    return false;
  std::array<char, 1024> bytes;
  const long size = read_at(fd, bytes.data(), std::min<size_t>(table.sh_size, bytes.size()), table.sh_offset);
  const std::string_view names{bytes.data(), static_cast<size_t>(std::max(size, 0L))};
  return names.find(".go.buildinfo") != std::string_view::npos ||
         names.find(".note.go.buildid") != std::string_view::npos || names.find(".gopclntab") != std::string_view::npos;
}

enum class Linking : uint8_t {
  glibc,
  go_with_glibc,
  without_glibc,  // static, or with another C library
  foreign,        // for another processor, or with a dynamic loader that is not there
};

Linking linking_of(int fd, const Elf64_Ehdr& header) {
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != kMachine) return Linking::foreign;
  const Text<512> loader = loader_of(fd, header);
  if (is_glibc_loader(last_component(loader.view())))
    return is_go(fd, header) ? Linking::go_with_glibc : Linking::glibc;
  const bool can_start = (header.e_type == ET_EXEC || header.e_type == ET_DYN) &&
                         (loader.size() == 0 || sys::call(SYS_faccessat, AT_FDCWD, loader.c_str(), X_OK) == 0);
  return can_start ? Linking::without_glibc : Linking::foreign;
}

// Anything but a program counts as linked to glibc.
Linking linking_of(int fd) {
  Elf64_Ehdr header{};
  const bool is_program =
      read_at(fd, &header, sizeof header, 0) == sizeof header && std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
  return is_program ? linking_of(fd, header) : Linking::glibc;
}

// As the kernel reads a "#!" line: all that follows the interpreter is one argument.
void read_interpreter(std::string_view text, Program& script) {
  std::string_view line =
      after(before(text, std::min(text.find_first_of(std::string_view{"\n\0", 2}), text.size())), 2);
  script.interpreter << take_word(line);
  line = before(line, line.find_last_not_of(" \t") + 1);
  script.interpreter_option << after(line, std::min(line.find_first_not_of(" \t"), line.size()));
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
  if (is_harmless(name, arguments) || program.is_loader) return program;
  program.works_elsewhere = is_remote_launcher(table, name, arguments);
  program.is_unintercepted = program.works_elsewhere || is_listed(name, table[table.settings().named_unintercepted]);

  const Fd file{sys::open(path.dir, path.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  alignas(Elf64_Ehdr) std::array<char, 255> start{};
  const long size = file ? read_at(file.get(), start.data(), start.size(), 0) : -1;
  const std::string_view text{start.data(), static_cast<size_t>(std::max(size, 0L))};
  if (starts_with(text, "#!")) {
    read_interpreter(text, program);
  } else if (starts_with(text, ELFMAG)) {
    Elf64_Ehdr header{};
    std::memcpy(&header, start.data(), sizeof header);
    const Linking linking = linking_of(file.get(), header);
    // /proc/self/exe is served by the program's name, so it must have one.
    const bool can_load = by_kernel && status.st_nlink > 0 && !is_valgrind(name);
    const bool is_served = linking == Linking::glibc ||
                           ((linking == Linking::go_with_glibc || (linking == Linking::without_glibc && can_load)) &&
                            !is_container_runtime(name) && may_trap(table));
    program.is_unintercepted |= !is_served || (by_kernel && gains_privilege(file.get(), status));
    program.is_plain = !program.is_unintercepted && linking == Linking::glibc;
    program.needs_loader = !program.is_unintercepted && linking == Linking::without_glibc;
  } else if (size < 0) {
    program.is_unintercepted = true;  // one that may be run but not read could be anything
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

[[gnu::noinline]] int prepare_any_program(Table& table, const char* path, char* const* arguments, bool& is_plain,
                                          PreparedExec& prepared) {
  Text<256> interpreter;
  for (int depth = 0; depth <= kMostInterpreters; ++depth) {
    const view::KernelFlush flushed = flush_for_kernel(table, path, Follow::yes, KernelAccess::to_read);
    if (flushed.error != 0) return flushed.error;
    prepared.is_managed |= flushed.is_managed;
    const Program program = examine_program(table, {AT_FDCWD, path}, arguments, Starter::kernel);
    if (program.error != 0) return program.error;
    is_plain = depth == 0 && program.is_plain;
    prepared.needs_loader = program.needs_loader;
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

// A number in /proc/self/status, or 0.
uint64_t own_status(std::string_view label) {
  uint64_t value = 0;
  for_each_line("/proc/self/status", [&](std::string_view line) {
    if (take_word(line) != label) return true;
    std::string_view word = take_word(line);
    value = take_number(word);
    return false;
  });
  return value;
}

// Stands for one version of a program under one path outside the bases, for as long as the job makes no link outside
// them. Zero if there is no such thing.
[[gnu::hot]] uint64_t fingerprint_of(const Table& table, const char* path) {
  struct stat status {};
  if (path[0] != '/' || sys::stat(AT_FDCWD, path, status, 0) != 0) return 0;
  const std::array<uint64_t, 5> version{status.st_dev, status.st_ino,
                                        static_cast<uint64_t>(to_nanoseconds(status.st_ctim)),
                                        static_cast<uint64_t>(status.st_size), table.header().outside_changes};
  return hash_bytes(path, hash_bytes({reinterpret_cast<const char*>(version.data()), sizeof version}, 0));
}

}  // namespace

Program examine_program(const Table& table, const char* path, char* const* arguments) {
  return examine_program(table, {AT_FDCWD, path}, arguments, Starter::kernel);
}

bool is_beyond_preload(const char* path) {
  struct stat status {};
  if (is_glibc_loader(last_component(path)) || sys::stat(AT_FDCWD, path, status, 0) != 0 || !S_ISREG(status.st_mode))
    return false;
  const Fd file{sys::open(AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  std::array<char, SELFMAG> magic{};
  return read_at(file.get(), magic.data(), magic.size(), 0) == SELFMAG &&
         std::memcmp(magic.data(), ELFMAG, SELFMAG) == 0 &&
         (gains_privilege(file.get(), status) || linking_of(file.get()) != Linking::glibc);
}

bool is_go_program(const char* path) {
  return linking_of(Fd{sys::open(AT_FDCWD, path, O_RDONLY | O_CLOEXEC)}.get()) == Linking::go_with_glibc;
}

bool is_traced() { return own_status("TracerPid:") != 0; }

void note_hindering_filter(Table& table) {
  const auto count = static_cast<uint32_t>(own_status("Seccomp_filters:") + 1);
  std::atomic<uint32_t>& least = table.header().hindering_filters;
  for (uint32_t seen = least; (seen == 0 || count < seen) && !least.compare_exchange_weak(seen, count);) {
  }
}

[[gnu::hot]] bool may_trap(const Table& table) {
  const uint32_t hindering = table.header().hindering_filters;
  return table.settings().loader.size != 0 && !(table.header().has_debugger && is_traced()) &&
         (hindering == 0 || own_status("Seccomp_filters:") < hindering);
}

[[gnu::hot]] PreparedExec prepare_exec(Table& table, const char* path, char* const* arguments) {
  // A pipeline starts the same few programs again and again, so the run remembers those that need nothing.
  const uint64_t fingerprint = fingerprint_of(table, path);
  std::atomic<uint64_t>& slot = table.header().plain_programs[fingerprint % table.header().plain_programs.size()];
  PreparedExec prepared;
  if (fingerprint == 0 || slot.load(std::memory_order_relaxed) != fingerprint) {  // the word is all that it says
    bool is_plain = false;
    if (const int error = prepare_any_program(table, path, arguments, is_plain, prepared)) return {error};
    if (is_plain && !prepared.is_managed && fingerprint != 0 &&
        !Location{table, {AT_FDCWD, path}, Follow::yes}.met_a_base)
      slot = fingerprint;
  }
  // Once the run is over, the new program will not know what a placeholder is.
  prepared.error = table.state().phase != Phase::caching ? settle_working_directory(table) : flush_libraries(table);
  return prepared;
}

}  // namespace sea::view
