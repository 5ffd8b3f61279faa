#include "intercept/trap/stacks.h"

#include <sys/mman.h>

#include "intercept/trap/arming.h"
#include "intercept/trap/signals.h"
#include "intercept/trap/workspace.h"

namespace sea::trap {
namespace {

constexpr size_t kAmpleSignalStack = 32 << 10;  // as Go's are

struct SpareStack {
  std::atomic<long> thread;
  SpareStack* next;
  std::array<char, 4 * kAmpleSignalStack> bytes;
};
constinit std::atomic<SpareStack*> spare_stacks{nullptr};

// This thread's for as long as it lives. Null if there is no memory.
SpareStack* take_spare_stack() {
  const long self = enter_kernel(SYS_gettid);
  const long process = enter_kernel(SYS_getpid);
  for (SpareStack* spare = spare_stacks; spare != nullptr; spare = spare->next) {
    if (spare->thread == self) return spare;
  }
  for (SpareStack* spare = spare_stacks; spare != nullptr; spare = spare->next) {
    long last = spare->thread;
    if (enter_kernel(SYS_tgkill, process, last, 0) == -ESRCH && spare->thread.compare_exchange_strong(last, self))
      return spare;
  }
  const long mapped =
      enter_kernel(SYS_mmap, 0, sizeof(SpareStack), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped < 0) return nullptr;
  SpareStack* spare = Word{mapped};
  spare->thread = self;
  for (spare->next = spare_stacks; !spare_stacks.compare_exchange_weak(spare->next, spare);) {
  }
  return spare;
}

bool is_on(const stack_t& stack, const char* address) {
  return holds({static_cast<const char*>(stack.ss_sp), stack.ss_size}, address);
}

}  // namespace

// A thread of Go's blocks all signals, gives up its signal stack, lets another thread free its ordinary stack, and only
// then exits. So it is given a spare one.
void serve_sigaltstack(const Frame& frame) {
  const Words word = frame.arguments();
  const stack_t* wanted = word[0];
  const bool is_leaving = wanted != nullptr && word[1].value == 0 && (frame.signal_mask() & bit_of(SIGSTKFLT)) != 0 &&
                          wanted->ss_flags == SS_DISABLE && frame.signal_stack().ss_size >= kAmpleSignalStack &&
                          !is_on(frame.signal_stack(), frame.stack()) && owns_memory();
  SpareStack* spare = is_leaving ? take_spare_stack() : nullptr;
  if (spare == nullptr) return frame.pass_on();
  const stack_t stack{spare->bytes.data(), 0, spare->bytes.size()};
  frame.signal_stack() = stack;
  frame.finish(0);
  // Some kernels will not change the signal stack for a handler that returns from the old one, and do not say so.
  if (!is_on(stack, frame.start())) frame.copy_below(spare->bytes.data() + spare->bytes.size()).resume();
}

// A detached thread of musl's unmaps its own stack, and then exits.
void serve_munmap(const Frame& frame) {
  const Words word = frame.arguments();
  if (!holds({static_cast<const char*>(word[0]), static_cast<size_t>(word[1].value)}, frame.stack()) ||
      !disarm_thread())
    return frame.pass_on();
  frame.retry();
}

void work_elsewhere(const Frame& frame, Workspace& workspace, void (*work)(const Frame&, Workspace&)) {
  char* const home = frame.end();
  const Frame kept = frame.copy_below(workspace.stack_top());
  call_on_stack(kept.start(), [&](char*) {
    // Nothing on the old stack can be read once the work has begun.
    Workspace& own = workspace;
    char* const top = home;
    const Frame moved = kept;
    work(moved, own);
    const Frame back = moved.copy_below(top);
    call_on_stack(back.start(), [&own, back](char*) {
      const Frame last = back;
      own.release();
      last.resume();
    });
  });
  __builtin_unreachable();
}

bool crowds_signal_stack(const Frame& frame) {
  const stack_t& stack = frame.signal_stack();
  return stack.ss_size < kAmpleSignalStack && is_on(stack, frame.start()) && !is_on(stack, frame.stack());
}

}  // namespace sea::trap
