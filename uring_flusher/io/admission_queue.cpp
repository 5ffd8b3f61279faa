#include "uring_flusher/io/admission_queue.h"

#include <fcntl.h>

namespace sea::mover {
namespace {

constexpr uint32_t kSmallTransfer = 64 << 10;
// More than a small file takes after its creation, so that files are still finished faster than they are begun.
constexpr size_t kMostBetweenCreations = 16;

}  // namespace

void AdmissionQueue::add(Operation& operation) {
  if (limiter_.caps_bytes() && (operation.size > 0 || operation.pays_late)) {
    (operation.size > kSmallTransfer ? large_transfers_ : small_transfers_).push_back(&operation);
  } else {
    const bool creates = operation.kind == Operation::Kind::open && (operation.flags & O_CREAT) != 0;
    (creates ? creating_ : continuing_).push_back(&operation);
  }
}

AdmissionQueue::Queue* AdmissionQueue::choose(Nanoseconds now) {
  if (limiter_.next_start() > now) return nullptr;
  if (!creating_.empty() && since_last_creation_ >= kMostBetweenCreations) return &creating_;
  if (limiter_.next_transfer() <= now && (continuing_.empty() || is_transfers_turn_)) {
    if (!small_transfers_.empty() && (owed_to_small_ > 0 || large_transfers_.empty())) return &small_transfers_;
    if (!large_transfers_.empty()) return &large_transfers_;
  }
  if (!continuing_.empty()) return &continuing_;
  return creating_.empty() ? nullptr : &creating_;
}

Operation* AdmissionQueue::take(Nanoseconds now) {
  Queue* queue = choose(now);
  if (queue == nullptr) return nullptr;
  Operation* operation = queue->front();
  queue->pop_front();
  since_last_creation_ = queue == &creating_ ? 0 : since_last_creation_ + 1;
  if (queue != &creating_) is_transfers_turn_ = queue == &continuing_;
  if (queue == &large_transfers_) owed_to_small_ = operation->size;
  if (queue == &small_transfers_) owed_to_small_ -= operation->pays_late ? kSmallTransfer : operation->size;
  limiter_.note_start(now);
  limiter_.note_bytes(operation->size, now);
  return operation;
}

Nanoseconds AdmissionQueue::next_start() const {
  if (!continuing_.empty() || !creating_.empty()) return limiter_.next_start();
  return small_transfers_.empty() && large_transfers_.empty() ? schedule::kNever : limiter_.next_transfer();
}

void AdmissionQueue::clear() {
  for (Queue* queue : {&continuing_, &creating_, &small_transfers_, &large_transfers_}) queue->clear();
}

}  // namespace sea::mover
