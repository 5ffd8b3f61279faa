// A stack and a set of thread-local variables, which take turns with others on the one real thread.
#pragma once

#include <csetjmp>
#include <functional>
#include <memory>
#include <string>

namespace sea::simulation {

class Fiber {
 public:
  // Fibers are used again, since making one takes system calls.
  struct Recycle {
    void operator()(Fiber* fiber) const;
  };
  using Pointer = std::unique_ptr<Fiber, Recycle>;

  // `work` must end in a suspend() that is never resumed. No destructor runs on a dropped fiber's stack, as in a kill.
  static Pointer make(std::function<void()> work);
  // Runs it until it suspends. Not for use on a fiber.
  void resume();
  void suspend();

 private:
  Fiber();
  static void enter();

  std::function<void()> work_;
  std::string thread_locals_;
  bool started_ = false;
  jmp_buf start_{};
  jmp_buf suspended_{};
  jmp_buf caller_{};
};

}  // namespace sea::simulation
