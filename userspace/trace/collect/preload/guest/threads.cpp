// What threads wait for: a core, and one another's mutexes.
#include "trace/collect/preload/guest/threads.h"

#include <dirent.h>
#include <pthread.h>

#include "intercept/common/new_threads.h"
#include "intercept/common/trapping.h"
#include "support/fd.h"
#include "trace/collect/preload/accounts.h"

namespace sea::trace::preload {
namespace {

// Less than this is a thread taking a recursive mutex again, or one that came free at once.
constexpr Nanoseconds kShortestWait = 1000;
// A process that is killed takes no more than this with it.
constexpr Nanoseconds kMostUnreported = 10 * kMillisecond;

constinit pthread_once_t key_once = PTHREAD_ONCE_INIT;
constinit pthread_key_t ending_key = 0;
constinit bool has_key = false;

Nanoseconds cpu_wait_at(At schedstat) {
  Scratch buffer;
  return cpu_wait_in(read_start(schedstat, buffer));
}

void report_thread(uint64_t thread, Nanoseconds cpu_wait) {
  send({.kind = Message::thread, .time = now(), .duration = cpu_wait, .subject = static_cast<uint32_t>(thread)});
}

// Only looks at the lock's word, so the mutex is taken exactly as the job asked.
template <Symbol Name, class... Rest>
int lock(pthread_mutex_t* mutex, Rest... rest) {
  if (__atomic_load_n(&mutex->__data.__lock, __ATOMIC_RELAXED) == 0 || !is_tracing())
    return call_next<Name>(mutex, rest...);
  const Outcome outcome = timed([&]() -> long { return call_next<Name>(mutex, rest...); });
  if (outcome.duration >= kShortestWait &&
      (process_state().unreported_mutex_wait += outcome.duration) > kMostUnreported)
    report_mutex_wait();
  return static_cast<int>(outcome.result);
}

}  // namespace

std::string_view read_start(At path, Scratch& buffer) {
  const Fd file{sys::open(path.dir, path.path, O_RDONLY | O_CLOEXEC)};
  buffer.fill([&](char* data, size_t size) { return sys::call(SYS_pread64, file.get(), data, size, 0); });
  return buffer.view();
}

// The shorter path is the cheaper.
Nanoseconds own_cpu_wait() {
  return cpu_wait_at(here(process_state().has_threads ? "/proc/thread-self/schedstat" : "/proc/self/schedstat"));
}

void report_own_end() {
  if (is_tracing()) report_thread(sys::call(SYS_gettid), own_cpu_wait());
}

void report_mutex_wait() {
  if (const Nanoseconds wait = process_state().unreported_mutex_wait.exchange(0))
    send({.kind = Message::mutex_wait, .time = now(), .duration = wait});
}

void report_living_threads() {
  if (!process_state().has_threads) return;
  const Fd threads{sys::open(AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  alignas(dirent64) std::array<char, 512> entries;
  for (long size = 0; (size = sys::call(SYS_getdents64, threads.get(), entries.data(), entries.size())) > 0;) {
    for (long offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[offset]);
      offset += entry->d_reclen;
      std::string_view name = entry->d_name;
      Text<32> path{name};
      path << "/schedstat";
      const uint64_t thread = take_number(name);
      if (thread != 0) report_thread(thread, cpu_wait_at({threads.get(), path.c_str()}));
    }
  }
}

SEA_WRAP(int, pthread_mutex_lock, (pthread_mutex_t * mutex)) { return lock<"pthread_mutex_lock">(mutex); }
SEA_WRAP(int, pthread_mutex_timedlock, (pthread_mutex_t * mutex, const timespec* until)) {
  return lock<"pthread_mutex_timedlock">(mutex, until);
}
SEA_WRAP(int, pthread_mutex_clocklock, (pthread_mutex_t * mutex, clockid_t clock, const timespec* until)) {
  return lock<"pthread_mutex_clocklock">(mutex, clock, until);
}

}  // namespace sea::trace::preload

bool sea::preload::follows_new_thread() {
  using namespace trace::preload;
  const bool is_trapped = is_trapping();
  if (!is_tracing()) return is_trapped;
  // A key's destructor runs however the thread ends.
  pthread_once(&key_once, [] { has_key = pthread_key_create(&ending_key, [](void*) { report_own_end(); }) == 0; });
  process_state().has_threads = true;
  return true;
}

void sea::preload::begin_thread() {
  using namespace trace::preload;
  if (has_key) pthread_setspecific(ending_key, &ending_key);
  trap_new_thread();
}
