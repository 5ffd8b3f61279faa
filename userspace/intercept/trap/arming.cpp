#include "intercept/trap/arming.h"

#include "intercept/trap/signals.h"

namespace sea::trap {
namespace {

constinit Code trusted_code;
constinit long armed_process = 0;
// The kernel reads this byte at every call, for all threads.
constinit std::atomic<bool> selector{false};

bool arm() { return catch_on_thread(trusted_code, selector); }

}  // namespace

Code code_of(const void* header) {
  const auto* start = static_cast<const char*>(header);
  const auto& file = *static_cast<const Elf64_Ehdr*>(header);
  for (const Elf64_Phdr& segment : std::span{reinterpret_cast<const Elf64_Phdr*>(start + file.e_phoff), file.e_phnum}) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) return {start + segment.p_vaddr, segment.p_memsz};
  }
  return {};
}

bool start_trapping(Code trusted) {
  trusted_code = trusted;
  if (!arm()) return false;
  armed_process = enter_kernel(SYS_getpid);
  take_over_signal();
  selector = true;
  return true;
}

bool is_on() { return selector.load(std::memory_order_relaxed); }  // it publishes nothing

void arm_thread() {
  if (!is_on()) return;
  unblock_trap_signal();
  arm();
}

[[gnu::used]] void sea_arm_child() {
  if (!is_on()) return;
  if (!owns_memory()) use_signal_stack();
  arm();
}

void arm_after_clone() {
  if (!is_on()) return;
  armed_process = enter_kernel(SYS_getpid);
  arm();
}

void arm_after_fork() {
  if (is_on()) unblock_trap_signal();  // glibc blocks all signals on the threads that it starts for itself
  arm_after_clone();
}

bool disarm_thread() { return !is_on() || release_thread(); }

bool stop_trapping() {
  if (!owns_memory()) return disarm_thread();
  if (!selector.exchange(false)) return true;
  release_code();
  // Otherwise a thread that is asleep in a call that was passed on still needs the handler.
  if (!kRewritesCode) give_back_signals();
  return true;
}

bool owns_memory() { return enter_kernel(SYS_getpid) == armed_process; }

}  // namespace sea::trap
