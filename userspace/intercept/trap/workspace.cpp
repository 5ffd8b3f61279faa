#include "intercept/trap/workspace.h"

#include <sys/mman.h>

#include <bit>
#include <new>

#include "intercept/trap/arming.h"
#include "intercept/trap/signals.h"

extern "C" [[gnu::visibility("hidden")]] const Elf64_Ehdr __ehdr_start;

namespace sea::trap {
namespace {

constexpr size_t kPage = kLargestPage;
constexpr size_t kStackBytes = 1 << 20;

constinit size_t variable_bytes = kPage;
constinit std::atomic<Workspace*> workspaces{nullptr};
constinit thread_local Workspace* current_workspace = nullptr;

// Whether a signal must be able to end the call, or the next program inherits the mask.
bool needs_programs_signals(long number, const Words& word) {
  switch (number) {
    case SYS_fcntl:
      return word[1].value == F_SETLKW || word[1].value == F_OFD_SETLKW;
    case SYS_openat:  // of a FIFO
      return (word[2].value & (O_PATH | O_DIRECTORY | O_NONBLOCK | O_EXCL)) == 0;
    case SYS_connect:
    case SYS_execve:
    case SYS_execveat:
    case SYS_flock:
    case SYS_futex:
    case SYS_nanosleep:
    case SYS_ppoll:
    case SYS_sendfile:
    case SYS_sendmsg:
    case SYS_sendto:
    case SYS_splice:
      return true;
    default:
      return false;
  }
}

long call_through_gate(long number, const Words& word) {
  return sea_enter_kernel(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}

[[gnu::noinline]] void work_in(Workspace* workspace, FunctionRef<void()> work) {
  current_workspace = workspace;
  sys::avoids_vdso = true;
  work();
}

}  // namespace

bool Workspace::set_up(size_t reach) {
  const auto* segments = reinterpret_cast<const Elf64_Phdr*>(sys::word(&__ehdr_start) + __ehdr_start.e_phoff);
  for (const Elf64_Phdr& segment : std::span{segments, __ehdr_start.e_phnum}) {
    if (segment.p_type != PT_TLS) continue;
    if (segment.p_filesz != 0) return false;
    variable_bytes = (reach + segment.p_memsz + 2 * kPage) / kPage * kPage;
  }
  return true;
}

// From the bottom: a guard page, the stack, this object, and room on both sides of the thread pointer. The thread-local
// variables are on one side, and glibc's record of the thread, which is left as zeros, is on the other.
Workspace* Workspace::make(size_t stack_bytes) {
  constexpr size_t kOwnBytes = (sizeof(Workspace) + 63) / 64 * 64;
  const size_t size = kPage + stack_bytes + kPage + 2 * variable_bytes;
  const long mapped = enter_kernel(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (mapped < 0) return nullptr;
  enter_kernel(SYS_mprotect, mapped, kPage, PROT_NONE);
  char* bottom = Word{mapped};
  char* pointer = bottom + size - variable_bytes;
  start_thread_record(pointer);
  char* top = pointer - variable_bytes - kOwnBytes;
  auto* made = new (top) Workspace;
  made->stack_top_ = top;
  made->stack_bytes_ = stack_bytes;
  made->thread_pointer_ = pointer;
  for (made->next_ = workspaces; !workspaces.compare_exchange_weak(made->next_, made);) {
  }
  return made;
}

Workspace* Workspace::take(size_t room) {
  const size_t needed = std::bit_ceil(kStackBytes / 2 + room + 1);
  for (Workspace* each = workspaces; each != nullptr; each = each->next_) {
    if (each->stack_bytes_ >= needed && !each->is_taken_.load(std::memory_order_relaxed) &&
        !each->is_taken_.exchange(true))
      return each;
  }
  return make(needed);
}

void Workspace::release_for(long child) {
  for (Workspace* each = workspaces; each != nullptr; each = each->next_) {
    if (each->starting_process_ != child) continue;
    each->starting_process_ = 0;
    each->release();
  }
}

stack_t Workspace::spare_stack() const { return {stack_top_ - kStackBytes, 0, kStackBytes / 2}; }

Workspace* Workspace::current() { return current_workspace; }

void Workspace::run(uint64_t signal_mask, FunctionRef<void()> work) {
  programs_mask_ = signal_mask;
  programs_thread_pointer_ = thread_pointer();
  mutexes_ = {};
  call_on_stack(stack_top_, [&](char* left) {
    programs_stack_ = left;
    set_thread_pointer(thread_pointer_);
    work_in(this, work);
    set_thread_pointer(programs_thread_pointer_);
  });
  mutexes_.finish();
}

// A handler that jumps away and never returns costs the process this workspace.
long Workspace::call_as_program(long number, const Words& word) {
  if (number == SYS_execve || number == SYS_execveat) starting_process_ = enter_kernel(SYS_getpid);
  long result = 0;
  call_on_stack(programs_stack_, [&](char*) {
    set_thread_pointer(programs_thread_pointer_);
    set_mask(programs_mask_);
    result = call_through_gate(number, word);
    set_mask(~uint64_t{0});
    set_thread_pointer(thread_pointer_);
  });
  starting_process_ = 0;
  return result;
}

long Workspace::call(long number, const Words& word) {
  // The view blocks all signals, and puts back what it found. Here they are blocked already.
  if (number == SYS_rt_sigprocmask) {
    const uint64_t* wanted = word[1];
    if (uint64_t* earlier = word[2]) *earlier = holds_signals_ ? ~uint64_t{0} : 0;
    holds_signals_ = *wanted != 0;
    return 0;
  }
  // The view asks only to learn whether this is a child of vfork, which has no list.
  if (number == SYS_get_robust_list) {
    *static_cast<void**>(word[1]) = owns_memory() ? this : nullptr;
    return 0;
  }
  return !holds_signals_ && needs_programs_signals(number, word) ? call_as_program(number, word)
                                                                 : call_through_gate(number, word);
}

long Workspace::system_call(long number, long a, long b, long c, long d, long e, long f) {
  if (Workspace* workspace = current_workspace)
    return workspace->call(number, {Word{a}, Word{b}, Word{c}, Word{d}, Word{e}, Word{f}});
  // The dynamic loader and the vDSO make calls that are trapped, even while the view holds signals back.
  if (number == SYS_rt_sigprocmask && b != 0 && (a == SIG_BLOCK || a == SIG_SETMASK) && is_on()) {
    const uint64_t mask = real_mask(*reinterpret_cast<const uint64_t*>(b));
    return enter_kernel(number, a, &mask, c, d);
  }
  return sea_enter_kernel(number, a, b, c, d, e, f);
}

}  // namespace sea::trap
