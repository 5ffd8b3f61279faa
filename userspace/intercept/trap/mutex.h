// The table's robust mutexes, for a thread that glibc does not know. The lock word is used as glibc and the kernel use
// it (the kernel's robust-futex-ABI.rst), so holders of both kinds exclude and wake each other.
#pragma once

#include <linux/futex.h>
#include <pthread.h>

namespace sea::trap {

// The kernel keeps one list of held locks for a thread. These join the program's, or make one if it has none that
// suits, until finish(). A dead holder's lock is simply taken, since all who use the table repair it whatever they are
// told.
class HeldMutexes {
 public:
  int try_lock(pthread_mutex_t& mutex) { return take(mutex, false); }
  int lock(pthread_mutex_t& mutex) { return take(mutex, true); }
  int unlock(pthread_mutex_t& mutex);
  void finish();

 private:
  void begin();
  int take(pthread_mutex_t& mutex, bool waits);

  [[nodiscard]] robust_list* link_of(pthread_mutex_t& mutex) const;

  unsigned thread_ = 0;  // or 0 before the first lock
  robust_list_head* list_ = nullptr;
  robust_list_head* programs_list_ = nullptr;
  robust_list* programs_pending_ = nullptr;
  robust_list_head own_list_{};
};

}  // namespace sea::trap
