#pragma once

#include <utility>

#include "support/sys.h"

namespace sea {

// Owns a descriptor, or holds the negative error number of the call that failed to make one.
class Fd {
 public:
  Fd() noexcept = default;
  explicit Fd(int fd) noexcept : fd_{fd} {}
  Fd(Fd&& other) noexcept : fd_{other.release()} {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  // Cannot report a failed close, so code that wrote data closes the descriptor itself.
  ~Fd() {
    if (fd_ >= 0) sys::close(fd_);
  }

  explicit operator bool() const noexcept { return fd_ >= 0; }
  [[nodiscard]] int get() const noexcept { return fd_; }
  [[nodiscard]] int release() noexcept { return std::exchange(fd_, -EBADF); }

 private:
  int fd_ = -EBADF;
};

constexpr bool is_out_of_descriptors(long result) { return result == -EMFILE || result == -ENFILE; }

}  // namespace sea
