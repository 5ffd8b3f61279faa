#include "intercept/trap/cloning.h"

#include <sched.h>

#include "intercept/trap/arming.h"
#include "intercept/trap/client.h"
#include "intercept/trap/signals.h"
#include "intercept/trap/stacks.h"
#include "intercept/trap/workspace.h"

namespace sea::trap {
namespace {

// As clone takes them.
Words arguments_of(const Frame& frame) {
  if (frame.number() == SYS_clone) return frame.arguments();
  return {Word{frame.number() == kVfork ? CLONE_VM | CLONE_VFORK | SIGCHLD : SIGCHLD}};
}

// The child goes on from a copy of the frame that ends at `top`, and so has all the registers that it should.
long start_in_shared_memory(const Frame& frame, char* top, const stack_t& signal_stack) {
  const Words word = arguments_of(frame);
  const Frame child = frame.copy_below(top);
  child.finish(0);
  if (const char* stack = word[1]) child.set_stack(stack);
  child.signal_stack() = signal_stack;
  return child.start_child(word);
}

// The child may write over the parent's frame, so the parent waits elsewhere with a copy. The child's own stack can be
// too small for any frame, as posix_spawn's is in musl.
void serve_vfork(const Frame& frame) {
  Workspace* workspace = Workspace::take();
  if (workspace == nullptr) return frame.finish(-ENOMEM);
  work_elsewhere(frame, *workspace, [](const Frame& parent, Workspace& own) {
    const stack_t spare = own.spare_stack();
    const long child = start_in_shared_memory(parent, static_cast<char*>(spare.ss_sp) + spare.ss_size, spare);
    if (child > 0) Workspace::release_for(child);
    parent.finish(child);
  });
}

}  // namespace

bool needs_clone3(const Words& word) {
  constexpr uint64_t kTimeSpaceOrCgroup = 0x2'0000'0080;  // CLONE_NEWTIME and CLONE_INTO_CGROUP
  const uint64_t* flags = word[0];
  return can_read(flags) && (*flags & kTimeSpaceOrCgroup) != 0;
}

void serve_clone(const Frame& frame) {
  const Words word = arguments_of(frame);
  const long flags = word[0];
  char* stack = word[1];
  client::before_clone(flags);
  if ((flags & CLONE_VM) != 0) {
    if ((flags & CLONE_VFORK) != 0 || stack == nullptr) return serve_vfork(frame);
    // Some programs leave the child's arguments just below its stack pointer.
    char* top = stack - (frame.stack() - frame.free_stack());
    return frame.finish(start_in_shared_memory(frame, top, {nullptr, SS_DISABLE, 0}));
  }
  const long child = sea_enter_kernel(SYS_clone, flags, 0, word[2], word[3], word[4]);
  if (child == 0) arm_after_clone();
  if (child == 0 && stack != nullptr) frame.set_stack(stack);
  frame.finish(child);
}

}  // namespace sea::trap
