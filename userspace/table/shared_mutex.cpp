#include "table/shared_mutex.h"

#include <optional>

#include "support/backoff.h"

namespace sea::view {
namespace {

// It lasts for a few instructions, so one that does not end belongs to a thread that is dead or stopped.
class Turn {
 public:
  explicit Turn(std::atomic<bool>& is_taken) : is_taken_{is_taken} {
    constexpr int kSpins = 200;
    for (int spin = 0; spin < kSpins; ++spin) {
      if (!is_taken_.exchange(true)) return;
    }
    Backoff backoff{kMillisecond / 50, kMillisecond, kSecond};
    while (is_taken_.exchange(true) && backoff.wait()) continue;
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { is_taken_ = false; }

 private:
  std::atomic<bool>& is_taken_;
};

}  // namespace

void SharedMutex::initialise() {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&mutex_, &attributes);
}

bool SharedMutex::has_taken(int result) {
  if (result == EOWNERDEAD) pthread_mutex_consistent(&mutex_);
  return result == 0 || result == EOWNERDEAD;
}

bool SharedMutex::try_lock() {
  if (!spans_namespaces_) return has_taken(pthread_mutex_trylock(&mutex_));
  if (holder() != 0) return false;
  const Turn turn{is_changing_hands_};
  return holder() == 0 && has_taken(pthread_mutex_trylock(&mutex_));
}

void SharedMutex::lock() {
  if (!spans_namespaces_) {
    has_taken(pthread_mutex_lock(&mutex_));
    return;
  }
  for (Backoff backoff{kMillisecond / 50, kMillisecond}; !try_lock();) backoff.wait();
}

void SharedMutex::unlock() {
  std::optional<Turn> turn;
  if (spans_namespaces_) turn.emplace(is_changing_hands_);
  pthread_mutex_unlock(&mutex_);
}

int SharedMutex::word() const { return __atomic_load_n(&mutex_.__data.__lock, __ATOMIC_RELAXED); }
pid_t SharedMutex::holder() const { return word() & FUTEX_TID_MASK; }
bool SharedMutex::may_have_sleepers() const { return spans_namespaces_ || (word() & FUTEX_WAITERS) != 0; }

}  // namespace sea::view
