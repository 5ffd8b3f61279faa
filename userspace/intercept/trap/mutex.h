// The table's robust mutexes, for a thread that glibc does not know. The lock word is used as glibc and the kernel use
// it (the kernel's robust-futex-ABI.rst), so holders of both kinds exclude and wake each other.
#pragma once

#include <linux/futex.h>
#include <pthread.h>

namespace sea::trap {

// The kernel keeps one list of held locks for a thread. This stands in for the program's from the first lock until
// finish(). A dead holder's lock is simply taken, since all who use the table repair it whatever they are told.
class HeldMutexes {
 public:
  int try_lock(pthread_mutex_t& mutex) { return take(mutex, false); }
  int lock(pthread_mutex_t& mutex) { return take(mutex, true); }
  int unlock(pthread_mutex_t& mutex);
  void finish();

 private:
  void begin();
  int take(pthread_mutex_t& mutex, bool waits);

  unsigned thread_ = 0;  // or 0 before the first lock
  robust_list_head list_{};
  robust_list_head* programs_list_ = nullptr;
};

}  // namespace sea::trap
