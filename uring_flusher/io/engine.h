// The seam between the mover and the kernel. Everything that the mover does to the base passes through it,
// so the mover's own thread never blocks on a slow mount, and a test can fail or stop any single step.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <coroutine>
#include <cstdint>
#include <memory>
#include <string_view>
#include <thread>
#include <vector>

#include "support/fd.h"
#include "support/path.h"

namespace sea::mover {

struct Operation {
  enum class Kind : uint8_t { open, close, read, write, sync, rename, unlink, mkdir, link, call };

  Kind kind;
  const char* name;  // a literal, for messages
  At at{};           // a directory and a name in it, or just a descriptor
  At to{};
  int flags = 0;
  mode_t mode = 0;
  char* buffer = nullptr;
  uint32_t size = 0;
  uint64_t offset = 0;
  bool is_local = false;   // it does not touch the base
  bool is_probe = false;   // its time tells how busy the base is
  bool pays_late = false;  // it carries a little data, whose size the limiter is told afterwards
  // For Kind::call: the system calls that io_uring has no opcode for.
  long (*function)(void*) = nullptr;
  void* context = nullptr;

  long result = 0;  // as the kernel gives it
  std::coroutine_handle<> waiter;
  int64_t started_at = 0;
};

class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine();

  [[nodiscard]] virtual std::string_view name() const = 0;
  // The operation must stay where it is until collect() has returned it.
  virtual void submit(Operation& operation) = 0;
  // Starts whatever is queued and appends whatever has finished. Never blocks.
  virtual void collect(std::vector<Operation*>& finished) = 0;
  // An eventfd that is readable when there may be something to collect.
  [[nodiscard]] virtual int notifier() const = 0;
  // An eventfd that becomes readable whenever this futex is woken. The job rings the mover through a futex, which needs
  // no descriptor on its side but cannot be polled on ours. For one futex only, which must outlive the engine.
  virtual int notifier_for(std::atomic<uint32_t>& futex);

 private:
  std::atomic<uint32_t>* futex_ = nullptr;
  Fd futex_notifier_;
  std::atomic<bool> stopping_{false};
  std::thread futex_thread_;
};

// Does an operation with a plain system call.
long perform(const Operation& operation);

std::unique_ptr<Engine> make_thread_engine();
// Null, with the kernel's reason in `error`, where io_uring is missing or forbidden.
std::unique_ptr<Engine> make_uring_engine(int& error);

}  // namespace sea::mover
