// The BPF programs, loaded and attached. They stay so until this process ends.
#pragma once

#include <cstdint>

#include "bpf/collector/outbox.h"

struct ring_buffer;
struct tracer_bpf;

namespace sea::collector {

class Tracer {
 public:
  // Throws Refusal.
  explicit Tracer(Outbox& outbox);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  // Takes a pidfd. Throws Refusal.
  void follow(int process, bool is_in_run);
  // Readable when the ring is filling up.
  [[nodiscard]] int descriptor() const;
  // Moves records to the outbox. Returns true if it has stopped early, so that they can be sent meanwhile.
  bool drain();
  // Stops recording, and adds the files that are still open and the processes that still run.
  void finish();
  [[nodiscard]] uint64_t lost() const;

 private:
  static int take_record(void* tracer, void* record, size_t size);
  void add_leftovers();

  Outbox& outbox_;
  tracer_bpf* programs_ = nullptr;
  ring_buffer* ring_ = nullptr;
  size_t drained_ = 0;  // bytes, in this call of drain()
  uint64_t lost_at_end_ = 0;
};

}  // namespace sea::collector
