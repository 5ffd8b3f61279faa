#include "intercept/trap/mutex.h"

#include "intercept/trap/machine.h"

namespace sea::trap {
namespace {

// From the lock word to a list's link. The two words that glibc has there are the holder's to use.
constexpr long kNearestLink = offsetof(pthread_mutex_t, __data.__list.__prev);
constexpr long kFarthestLink = offsetof(pthread_mutex_t, __data.__list.__next);
static_assert(offsetof(pthread_mutex_t, __data.__lock) == 0);

std::atomic_ref<unsigned> word_of(pthread_mutex_t& mutex) {
  return std::atomic_ref{reinterpret_cast<unsigned&>(mutex.__data.__lock)};
}

// The kernel reads the list when the thread dies, which can be between any two instructions.
void keep_order() { std::atomic_signal_fence(std::memory_order_seq_cst); }

}  // namespace

robust_list* HeldMutexes::link_of(pthread_mutex_t& mutex) const {
  return Word{sys::word(&mutex) - list_->futex_offset};
}

void HeldMutexes::begin() {
  thread_ = static_cast<unsigned>(enter_kernel(SYS_gettid));
  size_t size = 0;
  enter_kernel(SYS_get_robust_list, 0, &programs_list_, &size);
  const long distance = programs_list_ != nullptr ? -programs_list_->futex_offset : 0;
  own_list_ = {{&own_list_.list}, -kFarthestLink, nullptr};
  list_ = distance >= kNearestLink && distance <= kFarthestLink ? programs_list_ : &own_list_;
  programs_pending_ = list_->list_op_pending;
  if (list_ == &own_list_) enter_kernel(SYS_set_robust_list, list_, sizeof own_list_);
}

void HeldMutexes::finish() {
  if (list_ == &own_list_) enter_kernel(SYS_set_robust_list, programs_list_, sizeof own_list_);
}

int HeldMutexes::take(pthread_mutex_t& mutex, bool waits) {
  if (thread_ == 0) begin();
  const std::atomic_ref<unsigned> word = word_of(mutex);
  list_->list_op_pending = link_of(mutex);
  keep_order();
  // One who has slept cannot know whether others still do.
  for (unsigned sleepers = 0, seen = word;; seen = word) {
    if ((seen & FUTEX_TID_MASK) == 0) {
      if (word.compare_exchange_strong(seen, thread_ | (seen & FUTEX_WAITERS) | sleepers)) break;
    } else if (!waits) {
      list_->list_op_pending = programs_pending_;
      return EBUSY;
    } else if (word.compare_exchange_strong(seen, seen | FUTEX_WAITERS)) {
      enter_kernel(SYS_futex, &mutex.__data.__lock, FUTEX_WAIT, seen | FUTEX_WAITERS);
      sleepers = FUTEX_WAITERS;
    }
  }
  mutex.__data.__owner = static_cast<int>(thread_);
  link_of(mutex)->next = list_->list.next;
  keep_order();
  list_->list.next = link_of(mutex);
  keep_order();
  list_->list_op_pending = programs_pending_;
  return 0;
}

int HeldMutexes::unlock(pthread_mutex_t& mutex) {
  list_->list_op_pending = link_of(mutex);
  keep_order();
  robust_list* before = &list_->list;
  while (before->next != link_of(mutex) && before->next != &list_->list) before = before->next;
  if (before->next == link_of(mutex)) before->next = link_of(mutex)->next;
  mutex.__data.__owner = 0;
  if ((word_of(mutex).exchange(0) & FUTEX_WAITERS) != 0) enter_kernel(SYS_futex, &mutex.__data.__lock, FUTEX_WAKE, 1);
  list_->list_op_pending = programs_pending_;
  return 0;
}

}  // namespace sea::trap
