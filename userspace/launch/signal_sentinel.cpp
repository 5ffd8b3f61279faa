#include "launch/signal_sentinel.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "launch/signals.h"
#include "support/error.h"
#include "support/log.h"

namespace sea {

namespace {

bool ask_sentinel(int socket, SentinelQuestion question) {
  constexpr int kTimeoutMilliseconds = 2000;
  pollfd answer{socket, POLLIN, 0};
  bool seen = false;
  if (send(socket, &question, sizeof question, MSG_NOSIGNAL) == sizeof question &&
      poll(&answer, 1, kTimeoutMilliseconds) == 1 && recv(socket, &seen, sizeof seen, 0) == sizeof seen)
    return seen;
  shutdown(socket, SHUT_RDWR);  // a late answer must not be taken for the next question's
  return false;
}

}  // namespace

SignalSentinel::SignalSentinel(const char* program, int socket) {
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&streams, socket, stream);
  const std::array<char*, 2> arguments{const_cast<char*>(kSentinelName), nullptr};
  const int error = posix_spawn(&process_, program, &streams, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&streams);
  if (error == 0) return;
  process_ = 0;
  log::debug(IoError{error, "start", program}.message() + "; a signal to the process group may reach the job twice");
}

SignalSentinel::~SignalSentinel() {
  if (process_ > 0 && kill(process_, SIGKILL) == 0) waitpid(process_, nullptr, 0);
}

bool went_to_group(int socket, const signalfd_siginfo& information) {
  const int signal = static_cast<int>(information.ssi_signo);
  const bool from_terminal =
      information.ssi_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT || signal == SIGWINCH);
  if (from_terminal) return true;
  // The sentinel may be stopped, and unable to answer about SIGCONT.
  if (signal == SIGCONT || !ask_sentinel(socket, {information.ssi_signo, information.ssi_pid})) return false;
  // `timeout` signals its child and then the group. Only real-time signals are meant to be counted.
  if (signal < SIGRTMIN) discard_pending(signal);
  return true;
}

}  // namespace sea
