#include "run/cluster/scheduler_query.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "launch/exit_status.h"
#include "launch/job.h"

namespace sea::run {

// posix_spawn returns only after the exec, so the search of the PATH, which may lie on a hung mount, is the shell's.
SchedulerQuery::SchedulerQuery(const char* line_of_shell) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  pipe_ = Fd{ends[0]};
  const Fd theirs{ends[1]};
  fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, theirs.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&streams, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  const std::vector<std::string> words{"sh", "-c", std::string{"umask 077; "} + line_of_shell};
  if (posix_spawn(&process_, "/bin/sh", &streams, &attributes, as_arguments(words).data(), environ) != 0) process_ = 0;
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&streams);
}

bool SchedulerQuery::has_ended() {
  constexpr size_t kMostBytes = 4 << 20;
  int status = 0;
  if (process_ > 0 && waitpid(process_, &status, WNOHANG) != 0) {
    process_ = 0;
    command_is_missing_ = status_of(status) == kNotFound;
  }
  std::array<char, 4096> block{};
  for (ssize_t got = 0; output_.size() < kMostBytes && (got = read(pipe_.get(), block.data(), block.size())) > 0;)
    output_.append(block.data(), got);
  return process_ == 0;
}

void SchedulerQuery::cancel() const {
  if (process_ > 0) kill(-process_, SIGKILL);
}

}  // namespace sea::run
