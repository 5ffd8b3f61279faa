#include "launch/job.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <sstream>

#include "launch/exit_status.h"
#include "launch/node.h"
#include "launch/signals.h"
#include "support/error.h"
#include "support/files.h"
#include "support/log.h"

namespace sea {
namespace {

// Returns the error.
int execute_or_interpret(const std::string& path, std::vector<std::string> command, Execute execute) {
  const int error = execute(path.c_str(), as_arguments(command).data());
  if (error != ENOEXEC || path == "/bin/sh") return error;
  command[0] = path;
  command.insert(command.begin(), "/bin/sh");
  return execute_or_interpret("/bin/sh", command, execute);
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

}  // namespace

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

void set_variables(const std::vector<std::string>& entries) {
  for (const std::string& entry : entries) {
    const size_t equals = entry.find('=');
    setenv(entry.substr(0, equals).c_str(), entry.c_str() + equals + 1, 1);
  }
}

void close_all_but(const std::set<int>& kept) {
  for (const std::string& name : list_directory("/proc/self/fd")) {
    const int fd = std::stoi(name);
    if (fd > STDERR_FILENO && !kept.contains(fd)) close(fd);
  }
}

void become_job(const std::vector<std::string>& command, const Inheritance* inheritance) {
  become_job(
      command, inheritance, [](const char* path, char* const* arguments) { return execv(path, arguments), errno; },
      [](const std::string& path) { return access(path.c_str(), F_OK) == 0; });
}

void become_job(const std::vector<std::string>& command, const Inheritance* inheritance, Execute execute,
                FunctionRef<bool(const std::string&)> exists) {
  if (inheritance != nullptr) {
    sigaction(SIGCHLD, &inheritance->child_action, nullptr);
    sigprocmask(SIG_SETMASK, &inheritance->signal_mask, nullptr);
  }
  const std::string& name = command[0];
  const bool searched = !name.empty() && name.find('/') == std::string::npos;
  int error = searched ? ENOENT : execute_or_interpret(name, command, execute);
  for (const std::string& directory : searched
                                          ? split(getenv("PATH") != nullptr ? variable("PATH") : "/bin:/usr/bin", ':')
                                          : std::vector<std::string>{}) {
    const std::string path = std::string{directory.empty() ? "." : directory}.append("/").append(name);
    const int refusal = exists(path) ? execute_or_interpret(path, command, execute) : ENOENT;
    if (refusal != ENOENT) error = refusal;
  }
  log::error(printable(name) + ": " +
             (error == ENOENT && searched ? "command not found" : std::generic_category().message(error)) +
             (error == ENOENT ? cure_for_shell_syntax(command) : ""));
  _exit(error == ENOENT ? kNotFound : kCannotExecute);
}

}  // namespace sea
