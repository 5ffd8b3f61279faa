// A signal does not say whether it was sent to one process or to many. The sentinel is an idle process in Sea's group
// that nobody has a reason to signal, so what reaches it went to the whole group, or to every process of a batch job.
// It is a program of its own, so that `pkill sea`, `pkill -f` and `pidof sea`, which miss the job, miss it too.
#pragma once

#include <sys/signalfd.h>
#include <sys/types.h>

#include <cstdint>

namespace sea {

inline constexpr const char* kSentinelName = "signal-witness";

// Sent to the sentinel's standard input, a socket. The answer is one bool.
struct SentinelQuestion {
  uint32_t signal;
  uint32_t sender;
};

// The sentinel's process, for as long as this lives. The caller must have the signals blocked.
class SignalSentinel {
 public:
  SignalSentinel(const char* program, int socket);
  SignalSentinel(const SignalSentinel&) = delete;
  SignalSentinel& operator=(const SignalSentinel&) = delete;
  ~SignalSentinel();

 private:
  pid_t process_ = 0;
};

// Whether a signal also reached the rest of the process group. False when in doubt: a signal that arrives twice does
// less harm than one that is lost.
bool went_to_group(int socket, const signalfd_siginfo& information);

}  // namespace sea
