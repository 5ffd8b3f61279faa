#pragma once

#include <csignal>

#include "support/sys.h"

namespace sea {

// Keeps signal handlers, which may call back into Sea, off this thread.
class SignalsHeld {
 public:
  SignalsHeld() {
    const uint64_t all = ~uint64_t{0};
    if (holds_ == 0) sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before_, sizeof all);
    ++holds_;
  }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld() {
    if (--holds_ == 0) sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &before_, nullptr, sizeof before_);
  }

 private:
  static inline constinit thread_local int holds_ = 0;
  uint64_t before_ = 0;
};

}  // namespace sea
