// Room for path buffers that is neither the heap nor the stack. A wrapper may be running inside malloc, or
// on a signal stack of 8 KiB.
#pragma once

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <bit>
#include <new>

#include "support/sys.h"

namespace sea {

class BufferPool {
 public:
  static constexpr size_t kBytes = 5 * 1024 + 64;

  static void* take() {
    for (;; sys::sleep(kMillisecond)) {
      uint64_t taken = taken_.load(std::memory_order_relaxed);
      while (taken != ~uint64_t{0}) {
        const int index = std::countr_one(taken);
        // Acquire and release order one user's writes to a slot before the next one's.
        if (taken_.compare_exchange_weak(taken, taken | uint64_t{1} << index, std::memory_order_acquire))
          return &slots_[index];
      }
      const long address =
          sys::call(SYS_mmap, nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (address > 0) return reinterpret_cast<void*>(address);
    }
  }

  static void give(void* buffer) {
    const size_t index =
        (reinterpret_cast<uintptr_t>(buffer) - reinterpret_cast<uintptr_t>(slots_.data())) / sizeof(Slot);
    if (index < slots_.size()) {
      taken_.fetch_and(~(uint64_t{1} << index), std::memory_order_release);
    } else {
      sys::call(SYS_munmap, buffer, kBytes);
    }
  }

 private:
  using Slot = std::array<uint64_t, kBytes / sizeof(uint64_t)>;
  static inline constinit std::atomic<uint64_t> taken_{0};
  static inline constinit std::array<Slot, 64> slots_{};
};

// A buffer that needs no destructor, borrowed for a scope.
template <class Buffer>
class Pooled {
  static_assert(sizeof(Buffer) <= BufferPool::kBytes && std::is_trivially_destructible_v<Buffer>);

 public:
  Pooled() : buffer_{new (BufferPool::take()) Buffer} {}
  Pooled(const Pooled&) = delete;
  Pooled& operator=(const Pooled&) = delete;
  ~Pooled() { BufferPool::give(buffer_); }

  Buffer& operator*() const { return *buffer_; }
  Buffer* operator->() const { return buffer_; }

 private:
  Buffer* buffer_;
};

}  // namespace sea
