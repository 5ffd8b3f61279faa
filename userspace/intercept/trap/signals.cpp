#include "intercept/trap/signals.h"

#include "intercept/trap/arming.h"
#include "intercept/trap/handler.h"

namespace sea::trap {
namespace {

using Handler = void(int, siginfo_t*, void*);

constexpr int kLastSignal = 64;
constexpr uint64_t kHasRestorer = 0x04000000;

constinit Action programs_action{};  // for the trap's signal
constinit std::array<std::atomic<sighandler_t>, kLastSignal + 1> relayed_handlers{};
// SA_SIGINFO, unless the program asked for it too. On AArch64 the relay gets no frame without it.
constinit std::array<std::atomic<uint8_t>, kLastSignal + 1> added_flags{};

template <class To, class From>
To* as(From* function) {
  return reinterpret_cast<To*>(reinterpret_cast<void (*)()>(function));
}

bool is_function(sighandler_t handler) { return handler != SIG_DFL && handler != SIG_IGN; }

long set_real_action(int signal, const Action* wanted, Action* earlier) {
  return enter_kernel(SYS_rt_sigaction, signal, wanted, earlier, sizeof(uint64_t));
}

void set_own_action(uint64_t flags, Action* earlier) {
  const Action own{as<void(int)>(handle_signal), flags | SA_SIGINFO | SA_RESTART | kHasRestorer, sea_return_from_signal,
                   ~uint64_t{0}};
  set_real_action(kTrapSignal, &own, earlier);
}

// Comes before each handler that was installed by a trapped call. sigsuspend, ppoll and their kin can have blocked
// the trap's signal for as long as it runs. It ends in a jump, so that an unwinder meets no frame of Sea's.
void relay(int signal, siginfo_t* information, void* context) {
  unblock_trap_signal();
  Frame{context}.hide_gate();
  as<Handler>(relayed_handlers[signal].load())(signal, information, context);
}

bool is_relay(sighandler_t handler) { return as<Handler>(handler) == relay; }

bool can_write(void* word) { return enter_kernel(SYS_rt_sigprocmask, SIG_BLOCK, 0, word, sizeof(uint64_t)) == 0; }

}  // namespace

bool can_read(const void* word) { return enter_kernel(SYS_rt_sigprocmask, SIG_BLOCK, word, 0, sizeof(uint64_t)) == 0; }

void set_mask(uint64_t mask) { enter_kernel(SYS_rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask); }

[[gnu::noinline]] void unblock_trap_signal() {
  const uint64_t own = bit_of(kTrapSignal);
  uint64_t before = 0;
  enter_kernel(SYS_rt_sigprocmask, SIG_UNBLOCK, &own, &before, sizeof own);
  if ((before & own) != 0) set_mask(real_mask(before));
}

long change_action(int signal, const Action* wanted, Action* earlier) {
  if (signal < 1 || signal > kLastSignal) return -EINVAL;
  Action before = programs_action;
  if (signal != kTrapSignal) {
    const sighandler_t relayed_before = relayed_handlers[signal];
    const uint64_t added_before = added_flags[signal];
    Action real = wanted != nullptr ? *wanted : Action{};
    real.mask = real_mask(real.mask);
    if (is_function(real.handler) && !is_relay(real.handler) && owns_memory()) {
      relayed_handlers[signal] = std::exchange(real.handler, as<void(int)>(relay));
      added_flags[signal] = ~std::exchange(real.flags, real.flags | SA_SIGINFO) & SA_SIGINFO;
    }
    if (const long error = set_real_action(signal, wanted != nullptr ? &real : nullptr, &before)) return error;
    if (is_relay(before.handler)) before = {relayed_before, before.flags & ~added_before, before.restorer, before.mask};
    before.mask = shown_mask(before.mask);
  } else if (wanted != nullptr && owns_memory()) {
    programs_action = *wanted;
  }
  if (wanted != nullptr && is_function(wanted->handler)) notice_action(signal, wanted->flags);
  if (earlier != nullptr) *earlier = before;
  return 0;
}

sighandler_t shown_handler(int signal, sighandler_t real) {
  return is_relay(real) ? relayed_handlers[signal].load() : real;
}

uint64_t shown_flags(int signal, sighandler_t real, uint64_t flags) {
  return is_relay(real) ? flags & ~uint64_t{added_flags[signal]} : flags;
}

void take_over_signal() {
  set_own_action(0, &programs_action);
  unblock_trap_signal();
}

void use_signal_stack() {
  if (is_on()) set_own_action(SA_ONSTACK, nullptr);
}

void give_back_signals() {
  // Another thread may have been trapped just before the trap ended.
  const timespec moment = to_timespec(kMillisecond);
  enter_kernel(SYS_nanosleep, &moment);
  Action own{};
  set_real_action(kTrapSignal, nullptr, &own);
  if (programs_action.restorer == nullptr) programs_action.restorer = own.restorer;
  programs_action.flags |= kHasRestorer;
  set_real_action(kTrapSignal, &programs_action, nullptr);
  for (int signal = 1; signal <= kLastSignal; ++signal) {
    Action action{};
    if (relayed_handlers[signal] == nullptr || set_real_action(signal, nullptr, &action) != 0) continue;
    action.flags = shown_flags(signal, action.handler, action.flags);
    action.handler = shown_handler(signal, action.handler);
    set_real_action(signal, &action, nullptr);
  }
}

void deliver_to_program(siginfo_t* information, void* context) {
  const Frame frame{context};
  const Action action = programs_action;
  const bool was_sent = information->si_code <= 0;
  if (action.handler == SIG_IGN && was_sent) return;
  if (!is_function(action.handler)) {
    const Action fatal{};
    set_real_action(kTrapSignal, &fatal, nullptr);
    enter_kernel(SYS_tgkill, enter_kernel(SYS_getpid), enter_kernel(SYS_gettid), kTrapSignal);
    return;
  }
  if ((action.flags & SA_RESETHAND) != 0) programs_action.handler = SIG_DFL;
  frame.hide_gate();
  if (!was_sent) information->si_call_addr = const_cast<char*>(frame.instruction());
  set_mask(real_mask(frame.signal_mask() | action.mask | ((action.flags & SA_NODEFER) != 0 ? 0 : bit_of(kTrapSignal))));
  as<Handler>(action.handler)(kTrapSignal, information, context);
  frame.signal_mask() = real_mask(frame.signal_mask());
}

void serve_sigaction(const Frame& frame) {
  const Words word = frame.arguments();
  const Action* wanted = word[1];
  if (word[3].value != sizeof(uint64_t)) return frame.finish(-EINVAL);
  frame.finish(wanted != nullptr && !can_read(wanted) ? -EFAULT : change_action(word[0], wanted, word[2]));
}

void serve_sigprocmask(const Frame& frame) {
  const Words word = frame.arguments();
  const int how = word[0];
  const uint64_t* wanted = word[1];
  uint64_t* earlier = word[2];
  uint64_t& mask = frame.signal_mask();
  const uint64_t before = mask;
  if (word[3].value != sizeof mask) return frame.finish(-EINVAL);
  if (wanted != nullptr) {
    if (!can_read(wanted)) return frame.finish(-EFAULT);
    if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK) return frame.finish(-EINVAL);
    const uint64_t given = real_mask(*wanted);
    mask = how == SIG_BLOCK ? mask | given : how == SIG_UNBLOCK ? mask & ~given : given;
  }
  if (earlier != nullptr && !can_write(earlier)) return frame.finish(-EFAULT);
  if (earlier != nullptr) *earlier = shown_mask(before);
  frame.finish(0);
}

void serve_sigreturn(const Frame& frame) {
  const Frame handled = frame.handled();
  handled.signal_mask() = real_mask(handled.signal_mask());
  frame.pass_on_return();
}

}  // namespace sea::trap
