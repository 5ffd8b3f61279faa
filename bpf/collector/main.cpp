// sea-collector: the only part of Sea that needs root, or CAP_BPF and CAP_PERFMON.
//
// Any user may run it, so all that it takes from its caller is one FollowRequest, on the socket that is its standard
// input.
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "bpf/collector/rights.h"
#include "bpf/collector/tracer.h"

namespace sea::collector {
namespace {

constexpr int kSocket = STDIN_FILENO;
constexpr int kDrainEveryMilliseconds = 10;

bool has_socket() {
  struct stat status {};
  return fstat(kSocket, &status) == 0 && S_ISSOCK(status.st_mode);
}

// Signals for the job must not end its trace, and nothing of the caller's must be kept open or busy.
bool stand_apart() {
  sigset_t all;
  sigfillset(&all);
  setsid();
  syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
  // Its memory and maps hold kernel addresses, even once its capabilities are gone.
  return prctl(PR_SET_DUMPABLE, 0) == 0 && clearenv() == 0 && sigprocmask(SIG_SETMASK, &all, nullptr) == 0 &&
         chdir("/") == 0;
}

// Returns when the caller has shut the socket down, or died.
void pass_on_records(Tracer& tracer, Outbox& outbox) {
  for (bool more = false;;) {
    const auto wanted = static_cast<short>(outbox.empty() ? POLLIN : POLLIN | POLLOUT);
    std::array<pollfd, 2> watched{{{kSocket, wanted, 0}, {tracer.descriptor(), POLLIN, 0}}};
    poll(watched.data(), watched.size(), more ? 0 : kDrainEveryMilliseconds);
    if ((watched[0].revents & ~POLLOUT) != 0) return;
    more = tracer.drain();
    outbox.report_losses(tracer.lost());
    if (!outbox.send_what_fits()) return;
  }
}

void serve(Outbox& outbox) {
  if (!has_right_to_trace()) return outbox.say(kForbiddenRecord);
  Tracer tracer{outbox};
  outbox.say(kReadyRecord);
  FollowRequest job{};
  if (!outbox.send_all() || recv(kSocket, &job, sizeof job, MSG_WAITALL) != sizeof job) return;
  const int process = open_callers_process(job.process);
  tracer.follow(process, job.is_in_run != 0);
  close(process);
  drop_capabilities();
  outbox.say(kReadyRecord);
  pass_on_records(tracer, outbox);
  tracer.finish();
  // A full outbox would take no word of its losses.
  if (!outbox.send_all()) return;
  outbox.report_losses(tracer.lost());
  outbox.say(kLastRecord);
}

int run() {
  if (!has_socket()) {
    std::fputs("sea-collector is started by `sea trace`; write: sea trace -o TRACE -- COMMAND...\n", stderr);
    return 2;
  }
  if (!stand_apart()) return 1;
  Outbox outbox{kSocket};
  try {
    serve(outbox);
  } catch (const Refusal& refusal) {
    outbox.say(kFailureRecord, refusal.what());
  }
  return outbox.send_all() ? 0 : 1;
}

}  // namespace
}  // namespace sea::collector

int main() { return sea::collector::run(); }
