// A mutex in the table, which the kernel frees when its holder dies.
//
// The kernel knows a holder only by its number, and threads in different PID namespaces can have the same. One that
// died while it tried for the mutex would free it under the other. So once such threads share a mutex, they try only
// when it is free, one at a time, and never sleep on it.
#pragma once

#include <pthread.h>

#include <atomic>

namespace sea::view {

// Whoever takes it from a dead holder is not told, so each user looks for work that was left half done.
class SharedMutex {
 public:
  void initialise();
  void share_among_namespaces() { spans_namespaces_ = true; }

  // False if a living thread holds it.
  bool try_lock();
  void lock();
  void unlock();

  // By its number in its own namespace, or 0.
  [[nodiscard]] pid_t holder() const;
  [[nodiscard]] bool may_have_sleepers() const;
  [[nodiscard]] const pthread_mutex_t* native_handle() const { return &mutex_; }

 private:
  [[nodiscard]] int word() const;
  bool has_taken(int result);

  pthread_mutex_t mutex_;
  std::atomic<bool> spans_namespaces_;
  std::atomic<bool> is_changing_hands_;
};

}  // namespace sea::view
