#include "uring_flusher/io/engine.h"

#include <sys/eventfd.h>

namespace sea::mover {

Engine::~Engine() {
  if (futex_ == nullptr) return;
  stopping_ = true;
  ++*futex_;
  sys::wake_all(*futex_);
  futex_thread_.join();
}

int Engine::notifier_for(std::atomic<uint32_t>& futex) {
  futex_ = &futex;
  futex_notifier_ = Fd{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  futex_thread_ = std::thread{[this] {
    for (uint32_t heard = *futex_; !stopping_; heard = *futex_) {
      eventfd_write(futex_notifier_.get(), 1);
      if (!stopping_) sys::wait_while(*futex_, heard, 0);
    }
  }};
  return futex_notifier_.get();
}

long perform(const Operation& operation) {
  const auto [fd, path] = operation.at;
  switch (operation.kind) {
    case Operation::Kind::open:
      return sys::open(fd, path, operation.flags, operation.mode);
    case Operation::Kind::close:
      return sys::close(fd);
    case Operation::Kind::read:
      return sys::call(SYS_pread64, fd, operation.buffer, operation.size, operation.offset);
    case Operation::Kind::write:
      return sys::call(SYS_pwrite64, fd, operation.buffer, operation.size, operation.offset);
    case Operation::Kind::sync:
      return sys::call(SYS_fsync, fd);
    case Operation::Kind::rename:
      return sys::call(SYS_renameat, fd, path, operation.to.dir, operation.to.path);
    case Operation::Kind::unlink:
      return sys::unlink(fd, path, operation.flags);
    case Operation::Kind::mkdir:
      return sys::mkdir(fd, path, operation.mode);
    case Operation::Kind::link:
      return sys::call(SYS_linkat, fd, path, operation.to.dir, operation.to.path, 0);
    case Operation::Kind::call:
      return operation.function(operation.context);
  }
  return -EINVAL;
}

}  // namespace sea::mover
