// How a process ends, as it sees it and as its parent does. Only the parent can tell of one that was killed.
#include "trace/collect/preload/guest/endings.h"

#include <pthread.h>

#include <cstdlib>

#include "trace/collect/preload/accounts.h"
#include "trace/collect/preload/guest/descriptors.h"
#include "trace/collect/preload/guest/threads.h"

namespace sea::trace::preload {
namespace {

// getrusage's peak may be that of the program that this one replaced. /proc knows better, but takes longer to ask.
Usage own_usage(const rusage& accounts) {
  constexpr uint64_t kWorthAsking = 16 << 20;
  Usage usage = usage_in(accounts);
  if (usage.peak_memory < kWorthAsking) return usage;
  Scratch buffer;
  if (const uint64_t peak = peak_memory_in(read_start(here("/proc/self/status"), buffer))) usage.peak_memory = peak;
  return usage;
}

// The calls that tell a child's usage are not all points of cancellation, as those that they stand in for are.
long cancellable(Call call) {
  int before = PTHREAD_CANCEL_DEFERRED;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &before);  // NOLINT(bugprone-*): as glibc does around a wait
  const long result = call();
  pthread_setcanceltype(before, nullptr);
  return result;
}

int wait_for(pid_t which, int* status, int options, rusage* usage) {
  int own_status = 0;
  rusage own_accounts{};
  if (status == nullptr) status = &own_status;
  if (usage == nullptr) usage = &own_accounts;
  const long child = cancellable([&]() -> long { return call_next<"wait4">(which, status, options, usage); });
  if (child > 0 && is_tracing()) note_reaped(child, *status, *usage);
  return static_cast<int>(child);
}

}  // namespace

// Handlers run in reverse, and libc registers the one that runs destructors after the libraries have started.
void watch_exit() {
  on_exit([](int code, void*) { note_exit(code); }, nullptr);
}

void note_reaped(long child, int status, const rusage& usage) {
  if (child <= 0 || status < 0 || (!WIFEXITED(status) && !WIFSIGNALED(status))) return;
  send({.kind = Message::reaped,
        .time = now(),
        .value = static_cast<uint32_t>(status),
        .subject = static_cast<uint32_t>(child),
        .usage = usage_in(usage)});
}

void note_exit(int code) {
  if (!is_tracing()) return;
  Message exit{.kind = Message::exited, .value = static_cast<uint32_t>(W_EXITCODE(code & 0xff, 0))};
  if (owns_state()) {
    process_state().exiting = true;
    settle(0, kMostDescriptors);
    report_mutex_wait();
    report_living_threads();
    rusage accounts{};
    sys::call(SYS_getrusage, RUSAGE_SELF, &accounts);
    exit.usage = own_usage(accounts);
    // A process's first look into /proc costs as much as a tenth of a short one's life.
    exit.never_slept = accounts.ru_nvcsw == 0 && !process_state().has_threads;
    exit.subject = sys::status(SYS_gettid);
    if (!exit.never_slept) exit.duration = own_cpu_wait();
  }
  exit.time = now();
  send(exit);
}

SEA_WRAP(void, _exit, (int code)) {
  note_exit(code);
  call_next<"_exit">(code);
}
SEA_ALIAS(_Exit, _exit);

SEA_WRAP(int, wait4, (pid_t which, int* status, int options, rusage* usage)) {
  return wait_for(which, status, options, usage);
}
SEA_WRAP(int, wait3, (int* status, int options, rusage* usage)) { return wait_for(-1, status, options, usage); }
SEA_WRAP(int, waitpid, (pid_t which, int* status, int options)) { return wait_for(which, status, options, nullptr); }
SEA_WRAP(int, wait, (int* status)) { return wait_for(-1, status, 0, nullptr); }

SEA_WRAP(int, waitid, (int kind, id_t which, siginfo_t* child, int options)) {
  if (child == nullptr || (options & WNOWAIT) != 0 || !is_tracing())
    return call_next<"waitid">(kind, which, child, options);
  rusage usage{};
  const long result = cancellable([&] { return sys::call(SYS_waitid, kind, which, child, options, &usage); });
  if (result == 0) note_reaped(child->si_pid, wait_status_in(*child), usage);
  return static_cast<int>(answer(result));
}

}  // namespace sea::trace::preload
