#include "launch/job.h"

#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "intercept/programs/program.h"
#include "launch/exit_status.h"
#include "launch/node.h"
#include "launch/signals.h"
#include "support/error.h"
#include "support/files.h"
#include "support/log.h"
#include "support/processes.h"
#include "view/migration/descriptor_swap.h"
#include "view/operations/open.h"
#include "view/pass_through.h"
#include "view/resolve/mount.h"

namespace sea::run {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream{text + separator};
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::vector<char*> as_arguments(const std::vector<std::string>& words) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  return arguments;
}

// Returns the error.
int execute(const std::string& path, std::vector<std::string> command, view::Table* run) {
  const auto replace_process = [&](const view::Execution& real) -> long {
    const int prepared = run != nullptr ? view::prepare_exec(*run, real.path, real.arguments) : 0;
    if (prepared < 0) return prepared;
    execve(real.path, real.arguments, real.environment);
    return -errno;
  };
  const std::vector<char*> arguments = as_arguments(command);
  const view::Execution wanted{path.c_str(), arguments.data(), environ};
  const long result = run != nullptr ? view::with_kernel_paths(*run, wanted, replace_process) : replace_process(wanted);
  if (result != -ENOEXEC || path == "/bin/sh") return static_cast<int>(-result);
  command[0] = path;
  command.insert(command.begin(), "/bin/sh");
  return execute("/bin/sh", command, run);
}

// What is in a mount directory, or was left in a tier, is only in the view.
bool exists(const std::string& path, view::Table* run) {
  if (access(path.c_str(), F_OK) == 0) return true;
  return run != nullptr &&
         view::with_location(*run, {AT_FDCWD, path.c_str()}, view::Follow::yes, [](view::Location& at) -> long {
           return at.managed ? at.node.kind != view::Kind::none
                             : !at.kernel_agrees && access(at.for_kernel().path, F_OK) == 0;
         }) == 1;
}

std::string other_preloads() {
  std::string text = variable("LD_PRELOAD");
  std::replace(text.begin(), text.end(), ' ', ':');
  std::string others;
  for (const std::string& library : split(text, ':')) {
    const std::string_view name = last_component(library);
    if (!library.empty() && name != "libsea.so" && name != view::kOriginalLibrary)
      others += (others.empty() ? "" : ":") + library;
  }
  return others;
}

// Sea runs a program, as `time` and `nice` do, and only a shell understands these.
std::string cure_for_shell_syntax(const std::vector<std::string>& command) {
  const std::string& name = command[0];
  if (command.size() == 1 && name.find_first_of(" \t\n|&;<>$") != std::string::npos)
    return "; to run a line of shell, write: sea run -- bash -c " + shell_word(name);
  const size_t equals = name.find('=');
  if (equals == 0 || equals == std::string::npos || name.find('/') < equals) return {};
  std::string cure = "; to set a variable, write: sea run -- env";
  for (const std::string& word : command) cure += " " + shell_word(word);
  return cure;
}

struct Writer {
  pid_t process;
  std::string path;
};

// The first process, of those that outlived the job, with a file open to write whose path is `wanted`.
std::optional<Writer> find_leftover_writer(const view::Table& table, std::initializer_list<const char*> listings,
                                           FunctionRef<bool(const std::string&)> wanted) {
  std::vector<pid_t> leftovers = children_of(table.settings().supervisor);
  std::erase(leftovers, getpid());
  for (size_t index = 0; index < leftovers.size(); ++index) {
    const pid_t process = leftovers[index];
    for (const pid_t child : children_of(process)) leftovers.push_back(child);
    for (const char* listing : listings) {
      for (const std::string& name : list_directory(proc_path(process, listing))) {
        const std::string link = proc_path(process, listing) + name;
        std::string path = read_link(link);
        struct stat description {};  // the link's mode is the descriptor's
        const bool writes = lstat(link.c_str(), &description) == 0 && (description.st_mode & S_IWUSR) != 0;
        if (writes && wanted(path)) return Writer{process, std::move(path)};
      }
    }
  }
  return {};
}

using DirectoryFunction = const char*();
DirectoryFunction* preloaded_library() {
  return reinterpret_cast<DirectoryFunction*>(dlsym(RTLD_DEFAULT, "sea_run_directory"));
}

}  // namespace

Inheritance take_over_signals() {
  Inheritance inheritance{};
  const sigset_t signals = handled_signals();
  const struct sigaction by_default {};
  sigprocmask(SIG_BLOCK, &signals, &inheritance.signal_mask);
  sigaction(SIGCHLD, &by_default, &inheritance.child_action);
  return inheritance;
}

void let_go_of_standard_streams() {
  const Fd nothing{sys::open(AT_FDCWD, "/dev/null", O_RDWR | O_CLOEXEC)};
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) dup2(nothing.get(), fd);
}

bool connect_pair(Fd& ours, Fd& theirs) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return false;
  ours = Fd{ends[0]};
  theirs = Fd{ends[1]};
  return true;
}

int status_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? kKilledBy + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void become_job(const std::vector<std::string>& command, view::Table* run, const Inheritance* inheritance) {
  if (run != nullptr) {
    // Last, so that other preload libraries see the job's own paths.
    const std::string others = other_preloads();
    setenv("LD_PRELOAD", (others + (others.empty() ? "" : ":")).append((*run)[run->settings().library]).c_str(), 1);
    setenv(view::kRunVariable, run->directory().data(), 1);
  }
  if (inheritance != nullptr) {
    sigaction(SIGCHLD, &inheritance->child_action, nullptr);
    sigprocmask(SIG_SETMASK, &inheritance->signal_mask, nullptr);
  }
  const std::string& name = command[0];
  const bool searched = !name.empty() && name.find('/') == std::string::npos;
  int error = searched ? ENOENT : execute(name, command, run);
  for (const std::string& directory : searched
                                          ? split(getenv("PATH") != nullptr ? variable("PATH") : "/bin:/usr/bin", ':')
                                          : std::vector<std::string>{}) {
    const std::string path = std::string{directory.empty() ? "." : directory}.append("/").append(name);
    const int refusal = exists(path, run) ? execute(path, command, run) : ENOENT;
    if (refusal != ENOENT) error = refusal;
  }
  log::error(printable(name) + ": " +
             (error == ENOENT && searched ? "command not found" : std::generic_category().message(error)) +
             (error == ENOENT ? cure_for_shell_syntax(command) : ""));
  _exit(error == ENOENT ? kNotFound : kCannotExecute);
}

std::vector<std::string> note_inherited_files(view::Table& table) {
  std::vector<std::string> inherited;
  for (const std::string& fd : list_directory("/proc/self/fd")) {
    const std::string path = read_link("/proc/self/fd/" + fd);
    const bool writes = (fcntl(std::stoi(fd), F_GETFL) & O_ACCMODE) != O_RDONLY;
    if (!path.starts_with('/')) continue;
    view::with_location(table, {AT_FDCWD, path.c_str()}, view::Follow::no, [&](view::Location& at) -> long {
      if (at.managed) inherited.push_back(path);
      return at.managed && at.node.kind == view::Kind::file ? view::note_opened(at, writes) : 0;
    });
  }
  return inherited;
}

std::string file_written_by_leftovers(const view::Table& table, const std::vector<std::string>& inherited) {
  const view::Settings& settings = table.settings();
  const auto is_managed = [&](const std::string& path) {
    return std::any_of(settings.bases.begin(), settings.bases.begin() + settings.base_count,
                       [&](const view::Base& base) { return is_within(path, table[base.path]); });
  };
  const auto writer = find_leftover_writer(table, {"/fd/"}, [&](const std::string& path) {
    return is_managed(path) && !path.ends_with(" (deleted)") &&
           std::count(inherited.begin(), inherited.end(), path) == 0;
  });
  return writer ? writer->path : "";
}

pid_t leftover_writing(view::Table& table, const std::string& file) {
  const auto writer = find_leftover_writer(table, {"/fd/", "/map_files/"}, [&](const std::string& path) {
    PathText in_view;
    return path == file || (view::path_in_view(table, path, in_view) && in_view.view() == file);
  });
  return writer ? writer->process : 0;
}

std::string enclosing_run() {
  const char* directory = preloaded_library() != nullptr ? preloaded_library()() : nullptr;
  return directory != nullptr ? directory : variable(view::kRunVariable);
}

int execute_outside_run(const std::vector<std::string>& command) {
  unsetenv(view::kRunVariable);
  other_preloads().empty() ? unsetenv("LD_PRELOAD") : setenv("LD_PRELOAD", other_preloads().c_str(), 1);
  // Not through libc, whose wrapper would put the library back.
  return static_cast<int>(-sys::call(SYS_execve, command[0].c_str(), as_arguments(command).data(), environ));
}

void leave_enclosing_run() {
  view::Table outer;
  if (const std::string directory = enclosing_run(); !directory.empty() && outer.attach(directory) == 0) {
    const int error = view::begin_pass_through(outer, "sea run");
    outer.detach();
    if (error != 0)
      throw Refusal{"the enclosing run cannot flush its files (" + std::generic_category().message(-error) +
                    "); see its messages"};
  }
  unsetenv(view::kRunVariable);
  if (preloaded_library() == nullptr || preloaded_library()() == nullptr) return;
  std::vector<std::string> arguments = split(read_file("/proc/self/cmdline").value_or(""), '\0');
  arguments.pop_back();
  // `sea-trace` goes by its name.
  if (last_component(arguments[0]) == "sea-trace") arguments.insert(arguments.begin() + 1, "trace");
  arguments[0] = own_program();
  throw Refusal{IoError{execute_outside_run(arguments), "restart", own_program()}.message()};
}

}  // namespace sea::run
