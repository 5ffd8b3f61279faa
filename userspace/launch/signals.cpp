#include "launch/signals.h"

#include <sys/prctl.h>

#include <map>

namespace sea {
namespace {

sigset_t only(int signal) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, signal);
  return signals;
}

}  // namespace

sigset_t handled_signals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS, SIGTRAP, SIGTSTP, SIGTTIN, SIGTTOU})
    sigdelset(&signals, signal);
  return signals;
}

std::string signal_name(int signal) {
  // sigabbrev_np needs glibc 2.32.
  const std::map<int, const char*> names{
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},   {SIGTRAP, "SIGTRAP"},
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"},
      {SIGSEGV, "SIGSEGV"}, {SIGUSR2, "SIGUSR2"}, {SIGPIPE, "SIGPIPE"}, {SIGALRM, "SIGALRM"}, {SIGTERM, "SIGTERM"},
      {SIGXCPU, "SIGXCPU"}, {SIGXFSZ, "SIGXFSZ"}, {SIGSYS, "SIGSYS"}};
  return names.contains(signal) ? names.at(signal) : "signal " + std::to_string(signal);
}

void discard_pending(int signal) {
  const sigset_t signals = only(signal);
  const timespec at_once{};
  sigtimedwait(&signals, nullptr, &at_once);
}

void die_if_interrupted(int signal, const std::set<int>& sent_to_group) {
  if ((signal != SIGINT && signal != SIGQUIT) || !sent_to_group.contains(signal)) return;
  prctl(PR_SET_DUMPABLE, 0);
  const struct sigaction by_default {};
  sigaction(signal, &by_default, nullptr);
  const sigset_t signals = only(signal);
  sigprocmask(SIG_UNBLOCK, &signals, nullptr);
  raise(signal);
}

}  // namespace sea
