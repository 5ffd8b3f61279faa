// Owners of what libc hands out. They release it through the public calls, which Sea wraps, and keep errno.
// Guest code has no landing pads, so a callback that throws or jumps out leaks what they hold.
#pragma once

#include <dirent.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <memory>

namespace sea::preload::composite {

template <class Action>
void keeping_errno(Action action) {
  const int saved = errno;
  action();
  errno = saved;
}

struct Free {
  void operator()(void* memory) const {
    keeping_errno([&] { std::free(memory); });
  }
};
template <class Type>
using Allocated = std::unique_ptr<Type, Free>;

struct CloseStream {
  void operator()(DIR* stream) const {
    keeping_errno([&] { ::closedir(stream); });
  }
};
using Stream = std::unique_ptr<DIR, CloseStream>;

class Descriptor {
 public:
  explicit Descriptor(int fd) : fd_{fd} {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (fd_ >= 0) keeping_errno([&] { ::close(fd_); });
  }

  explicit operator bool() const { return fd_ >= 0; }
  [[nodiscard]] int get() const { return fd_; }
  void disown() { fd_ = -1; }

 private:
  int fd_;
};

}  // namespace sea::preload::composite
