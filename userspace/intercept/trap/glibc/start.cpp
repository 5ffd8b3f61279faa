// Traps the calls that a dynamically linked process makes outside libc. Ordinary programs make none, apart from the
// dynamic loader's, so nothing has to be recognised beforehand.
#include <link.h>
#include <pthread.h>
#include <sys/auxv.h>

#include <cstdarg>

#include "intercept/common/symbols.h"
#include "intercept/common/trapping.h"
#include "intercept/trap/client.h"
#include "intercept/trap/filters.h"
#include "intercept/trap/glibc/objects.h"
#include "intercept/trap/handler.h"
#include "intercept/trap/signals.h"
#include "intercept/trap/workspace.h"

// Weak, so that this library does not name the loader as one that it needs.
#pragma weak _r_debug

namespace sea::preload {
namespace {

constinit std::atomic<bool> has_tried{false};

// The trap gives Sea's code a thread pointer of its own, which a sanitizer's string functions could not live with.
bool has_plain_string_functions(trap::Code glibc) {
  // A program that is not position-independent gives a function whose address it takes one of its own.
  const auto is_plain = [&](void* address, const char* name) {
    return trap::holds(glibc, address) || is_first_defined_by_glibc(name);
  };
  return is_plain(reinterpret_cast<void*>(memmove), "memmove") && is_plain(reinterpret_cast<void*>(strlen), "strlen");
}

size_t reach_of_variables() {
  static constinit thread_local char own = 0;
  const auto distance = [](const void* variable) {
    return std::abs(sys::word(variable) - sys::word(trap::thread_pointer()));
  };
  return std::max(distance(&own), distance(&errno));
}

// Before 2.34 glibc made its calls from several libraries, and the kernel trusts only one range.
bool start_in_glibc() {
  const link_map* glibc = find_glibc();
  if (glibc == nullptr || find_in(*glibc, "pthread_create") == nullptr) return false;
  const trap::Code code = trap::code_of(Word{static_cast<long>(glibc->l_addr)});
  const void* simple_call = find_in(*glibc, "getppid");
  if (!has_plain_string_functions(code) || !trap::suits_processor(getauxval(AT_HWCAP2)) || simple_call == nullptr ||
      !trap::find_gate(simple_call) || !trap::Workspace::set_up(reach_of_variables()))
    return false;
  trap::leave_alone(trap::code_of(Word{static_cast<long>(_r_debug.r_ldbase)}));
  sys::enter_kernel_through(trap::Workspace::system_call);
  return trap::start_trapping(code) && pthread_atfork(nullptr, nullptr, trap::arm_after_fork) == 0;
}

[[gnu::noinline]] void try_to_trap() {
  if (in_run() && !has_tried.exchange(true)) trap::client::decide_on_trap([] { return start_in_glibc(); });
}

bool starts_process(long number, const Words& word) {
  return number == trap::kFork || (number == SYS_clone && (word[0].value & CLONE_VM) == 0);
}

}  // namespace

bool is_trapping() {
  if (!has_tried.load(std::memory_order_relaxed)) try_to_trap();  // which looks again
  return trap::is_on();
}

bool trap_loaded_code() {
  if (!is_trapping()) return false;
  if (!trap::kRewritesCode || trap::catch_in_new_objects()) return true;
  trap::client::before_giving_up(false);
  return !trap::stop_trapping();
}

bool traps_other_name_spaces() { return !trap::kRewritesCode && is_trapping(); }

bool trap_main_thread() {
  if (has_tried) trap::arm_thread();
  return trap_loaded_code();
}

Handled guard_trap(long number, const Words& word) {
  const bool matters = number == SYS_rt_sigaction || number == SYS_seccomp || number == SYS_prctl;
  if (matters ? !is_trapping() : !trap::is_on()) return std::nullopt;
  if (number == SYS_rt_sigaction && word[3].value == sizeof(uint64_t))
    return trap::change_action(word[0], word[1], word[2]);
  if (number == SYS_rt_sigprocmask) {
    const long result = trap::sea_enter_kernel(number, word[0], word[1], word[2], word[3]);
    trap::unblock_trap_signal();
    return result;
  }
  if (trap::displaces_trap(number, word)) trap::client::make_way();
  if (!starts_process(number, word)) return std::nullopt;
  const long child = call_kernel(number, word);
  if (child == 0) trap::arm_after_fork();
  return child;
}

// The start-up code of every library calls this if it is defined, and so the trap is there for their constructors,
// which run before this library's own. A program that was built for gprof has a definition that comes first.
SEA_WRAP(void, __gmon_start__, ()) {
  const int saved = errno;
  // The library of `sea trace` comes before that of a run inside it, and leaves the trap to that one.
  if (auto* const later = trap_loaded_code() ? nullptr : next<"__gmon_start__", void()>()) later();
  errno = saved;
}

SEA_WRAP(int, prctl, (int option, ...)) {
  va_list rest;
  va_start(rest, option);
  Words word{Word{option}};
  for (Word& each : std::span{word}.subspan(1, 4)) each.value = va_arg(rest, long);
  va_end(rest);
  guard_trap(SYS_prctl, word);
  return next<"prctl", int(int, ...)>()(option, word[1].value, word[2].value, word[3].value, word[4].value);
}

SEA_WRAP(long, ptrace, (int request, pid_t process, void* address, void* data)) {
  if (in_run()) trap::client::note_debugger();
  return call_next<"ptrace", long>(request, process, address, data);
}

}  // namespace sea::preload
