// sea-loader: runs a program that will not load the preload library, with its system calls trapped.
//
// It is executed in the program's place, with the program's arguments. It joins the run or the trace, maps the
// program into its own process, and jumps there. If anything stands in the way, it executes the program after all.
#include <linux/prctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "intercept/common/variables.h"
#include "intercept/loader/client.h"
#include "intercept/loader/image.h"
#include "intercept/programs/loading.h"
#include "intercept/trap/arming.h"
#include "intercept/trap/own_program.h"
#include "intercept/trap/signals.h"
#include "intercept/trap/workspace.h"
#include "support/fd.h"

extern "C" [[gnu::visibility("hidden")]] const Elf64_Ehdr __ehdr_start;

namespace sea::loader {
namespace {

constexpr int kCannotExecute = 126;

constinit std::array<char, PATH_MAX> own_program{};

// What the kernel leaves on a new program's stack.
struct Startup {
  explicit Startup(long* stack)
      : arguments{reinterpret_cast<char**>(stack + 1)},
        environment{arguments + *stack + 1},
        auxiliary{reinterpret_cast<Elf64_auxv_t*>(environment + view::count_of(environment) + 1)} {}

  // The entry that ends the vector, whose value is 0, if there is none of this type.
  [[nodiscard]] Elf64_auxv_t& entry(uint64_t type) const {
    Elf64_auxv_t* found = auxiliary;
    while (found->a_type != type && found->a_type != AT_NULL) ++found;
    return *found;
  }
  void set(uint64_t type, uintptr_t value) const { entry(type).a_un.a_val = value; }

  // Programs find the vector by the end of the environment, which has lost some variables.
  void close_gap() const {
    std::memmove(environment + view::count_of(environment) + 1, auxiliary,
                 (&entry(AT_NULL) + 1 - auxiliary) * sizeof *auxiliary);
  }

  char** arguments;
  char** environment;
  Elf64_auxv_t* auxiliary;
};

// Until this has run, no pointer in the loader's own data is right.
void relocate() {
  const auto base = reinterpret_cast<uintptr_t>(&__ehdr_start);
  const Elf64_Rela* first = nullptr;
  size_t size = 0;
  for (const Elf64_Dyn* entry = trap::own_dynamic_section(); entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_RELA) first = reinterpret_cast<const Elf64_Rela*>(base + entry->d_un.d_ptr);
    if (entry->d_tag == DT_RELASZ) size = entry->d_un.d_val;
  }
  for (const Elf64_Rela& each : std::span{first, size / sizeof *first}) {
    if (each.r_info != 0) *reinterpret_cast<uintptr_t*>(base + each.r_offset) = base + each.r_addend;
  }
}

[[noreturn]] void fail(std::string_view message) {
  trap::enter_kernel(SYS_write, STDERR_FILENO, message.data(), message.size());
  for (;;) trap::enter_kernel(SYS_exit_group, kCannotExecute);
}

// Returns where the program starts, or 0.
uintptr_t map_program(int fd, const Startup& startup, const char* name) {
  const uintptr_t page = startup.entry(AT_PAGESZ).a_un.a_val;
  const std::optional<Image> program = map_image(fd, page);
  if (!program) return 0;
  std::optional<Image> first = program;
  if (program->interpreter != nullptr) {
    first = map_image(Fd{sys::open(AT_FDCWD, program->interpreter, O_RDONLY | O_CLOEXEC)}.get(), page);
    if (!first) return 0;
    startup.set(AT_BASE, first->bias);
  }
  if (program->runs_code_on_stack && sys::call(SYS_mprotect, sys::word(startup.arguments) / page * page, page,
                                               PROT_READ | PROT_WRITE | PROT_EXEC | PROT_GROWSDOWN) != 0)
    return 0;
  startup.set(AT_PHDR, program->segments);
  startup.set(AT_PHNUM, program->segment_count);
  startup.set(AT_ENTRY, program->entry);
  startup.set(AT_EXECFN, sys::word(name));
  return first->entry;
}

// Returns where the program starts, or 0 once the client has made way for it.
uintptr_t prepare(int fd, const Startup& startup, const char* name) {
  if (!client::join()) return 0;
  const PathText file{own_program.data()};
  PathText program = file;
  client::find_program(program);
  std::copy_n(program.c_str(), program.size() + 1, own_program.data());
  const uintptr_t entry = map_program(fd, startup, name);
  if (entry == 0 || !trap::start_trapping(trap::code_of(&__ehdr_start))) return client::give_up(), 0;
  sys::close(fd);
  sys::call(SYS_prctl, PR_SET_NAME, program_invocation_short_name);
  trap::set_own_program(startup.entry(AT_PHDR).a_un.a_val, own_program.data());
  client::before_start(file.c_str(), name, startup.arguments);
  // musl's loader would refuse the library of a trace around the run. A static program keeps it for its children.
  if (startup.entry(AT_BASE).a_un.a_val != 0) preload::stop_preloading("libsea-trace.so");
  startup.close_gap();
  return entry;
}

// Runs `work` as Sea's code must be run, and returns the signal mask that the process had.
uint64_t in_workspace(FunctionRef<void()> work) {
  trap::Workspace* workspace = trap::Workspace::set_up(0) ? trap::Workspace::take() : nullptr;
  if (workspace == nullptr) fail("sea: there is no memory to start a program; raise `ulimit -v`\n");
  sys::enter_kernel_through(trap::Workspace::system_call);
  // No handler is installed yet, so no signal need be blocked for the workspace's sake.
  uint64_t mask = 0;
  trap::enter_kernel(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &mask, sizeof mask);
  workspace->run(mask, work);
  workspace->release();
  return mask;
}

}  // namespace

// Returns where the program starts.
extern "C" [[gnu::used]] uintptr_t sea_load(long* stack) {
  relocate();
  const Startup startup{stack};
  environ = startup.environment;
  trap::find_gate(nullptr);
  const char* request = preload::take_variable(view::kLoadVariable);
  if (request == nullptr) {
    in_workspace([&] { client::run_as_command(startup.arguments); });
    fail("this loader is a part of `sea`, which starts it when it is needed\n");
  }
  std::string_view name = request;
  const int fd = static_cast<int>(take_number(name));
  name = after(name, 1);
  program_invocation_short_name = const_cast<char*>(last_component(name).data());
  trap::enter_kernel(SYS_readlinkat, AT_FDCWD, descriptor_path(fd).c_str(), own_program.data(), own_program.size() - 1);

  uintptr_t entry = 0;
  const uint64_t mask = in_workspace([&] { entry = prepare(fd, startup, name.data()); });
  trap::set_mask(entry != 0 ? trap::real_mask(mask) : mask);
  if (entry != 0) return entry;

  trap::enter_kernel(SYS_fcntl, fd, F_SETFD, FD_CLOEXEC);
  trap::enter_kernel(SYS_execve, own_program.data(), startup.arguments, startup.environment);
  trap::enter_kernel(SYS_execveat, fd, "", startup.arguments, startup.environment, AT_EMPTY_PATH);
  fail("sea: a program could not be executed; check that its file is whole\n");
}

}  // namespace sea::loader
