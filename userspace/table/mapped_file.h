// A shared mapping of a file that grows. Threads may use it while another extends it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "support/fd.h"
#include "support/function_ref.h"

namespace sea::view {

class MappedFile {
 public:
  // The latest mapping. Earlier ones stay, for the threads that are using them.
  class Span {
   public:
    constexpr explicit Span(uintptr_t word) : word_{word} {}
    [[nodiscard]] char* bytes() const { return reinterpret_cast<char*>(word_ & ~kSizeBits); }
    [[nodiscard]] size_t size() const { return size_t{1} << (word_ & kSizeBits); }

   private:
    static constexpr uintptr_t kSizeBits = 63;  // the logarithm of the size, so that one load gives both
    uintptr_t word_;
  };

  // Maps at least `size` bytes. Returns 0 or a negative error number.
  int map(int fd, size_t size);
  // `reopen` is needed only where the kernel will not copy a mapping.
  bool extend(size_t size, FunctionRef<Fd()> reopen);
  void unmap();

  [[nodiscard]] Span span() const { return Span{latest_.load(std::memory_order_acquire)}; }

 private:
  Span first_{0};  // never moves, since the kernel remembers the addresses of robust locks
  std::atomic<uintptr_t> latest_{0};
};

}  // namespace sea::view
