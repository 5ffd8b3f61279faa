// The sentinel's program: see signal_sentinel.h. It ends when the supervisor's end of the socket is closed.
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <ctime>

#include "launch/signal_sentinel.h"

namespace sea {
namespace {

// Slurm signals a job's processes one by one, so ours may come before or after the supervisor's.
constexpr int64_t kMillisecondsBefore = 1000;
constexpr int64_t kMillisecondsAfter = 100;

int64_t milliseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

class Arrivals {
 public:
  explicit Arrivals(int signals) : signals_{signals} {}

  void note_arrivals() {
    for (signalfd_siginfo signal{}; read(signals_, &signal, sizeof signal) == sizeof signal;)
      latest_[signal.ssi_signo] = {signal.ssi_pid, milliseconds_now() + kMillisecondsBefore};
  }

  // Each arrival answers one question.
  bool confirm(SentinelQuestion question) {
    if (question.signal >= latest_.size()) return false;
    Arrival& latest = latest_[question.signal];
    const int64_t asked = milliseconds_now();
    for (note_arrivals(); latest.sender != question.sender || latest.expires <= asked; note_arrivals()) {
      const int64_t left = asked + kMillisecondsAfter - milliseconds_now();
      if (left <= 0) return false;
      pollfd arrival{signals_, POLLIN, 0};
      poll(&arrival, 1, static_cast<int>(left));
    }
    latest = {};
    return true;
  }

 private:
  struct Arrival {
    uint32_t sender = 0;
    int64_t expires = 0;
  };

  int signals_;
  std::array<Arrival, NSIG> latest_{};
};

int watch_signals() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  const int signals = signalfd(-1, &all, SFD_NONBLOCK);
  if (signals < 0) return 1;
  for (Arrivals arrivals{signals};;) {
    std::array<pollfd, 2> watched{{{signals, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}}};
    poll(watched.data(), watched.size(), -1);
    arrivals.note_arrivals();
    if (watched[1].revents == 0) continue;
    SentinelQuestion question{};
    if (recv(STDIN_FILENO, &question, sizeof question, 0) != sizeof question) return 0;
    const bool seen = arrivals.confirm(question);
    send(STDIN_FILENO, &seen, sizeof seen, MSG_NOSIGNAL);
  }
}

}  // namespace
}  // namespace sea

int main() { return sea::watch_signals(); }
