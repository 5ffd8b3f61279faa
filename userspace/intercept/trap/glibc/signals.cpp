// glibc's ways to block the trap's signal or to change its action. trap/signals.h says what happens instead.
#include "intercept/trap/signals.h"

#include "intercept/common/symbols.h"
#include "intercept/common/trapping.h"

namespace sea::preload {
namespace {

// The kernel reads no more of a set than this.
uint64_t& first_word(sigset_t& set) { return set.__val[0]; }

// A set as the kernel must get it.
class RealSet {
 public:
  explicit RealSet(const sigset_t* given) : set_{given} {
    if (given == nullptr || (given->__val[0] & trap::bit_of(trap::kTrapSignal)) == 0 || !is_trapping()) return;
    copy_ = {{trap::real_mask(given->__val[0])}};
    set_ = &copy_;
  }
  RealSet(const RealSet&) = delete;
  RealSet& operator=(const RealSet&) = delete;
  [[nodiscard]] const sigset_t* get() const { return set_; }

 private:
  const sigset_t* set_;
  sigset_t copy_;
};

template <Symbol Name>
int change_mask(int how, const sigset_t* wanted, sigset_t* earlier) {
  const int result = call_next<Name>(how, RealSet{wanted}.get(), earlier);
  if (result == 0 && earlier != nullptr && is_trapping()) first_word(*earlier) = trap::shown_mask(first_word(*earlier));
  return result;
}

template <Symbol Name>
int change_mask_the_old_way(int argument) {
  const int result = call_next<Name>(argument);
  if (is_trapping()) trap::unblock_trap_signal();
  return result;
}

template <Symbol Name>
sighandler_t set_handler(int signal, sighandler_t handler, unsigned flags) {
  if (signal != trap::kTrapSignal || handler == SIG_ERR || !is_trapping())
    return trap::shown_handler(signal, next<Name, sighandler_t(int, sighandler_t)>()(signal, handler));
  const trap::Action wanted{handler, flags};
  trap::Action earlier{};
  trap::change_action(signal, handler == SIG_HOLD ? nullptr : &wanted, &earlier);
  return earlier.handler;
}

void keep_unblocked(ucontext_t& context) {
  uint64_t& mask = first_word(context.uc_sigmask);
  if (mask != trap::real_mask(mask) && is_trapping()) mask = trap::real_mask(mask);
}

template <Symbol Name>
int set_action(int signal, const struct sigaction* wanted, struct sigaction* earlier) {
  if (!is_trapping()) return call_next<Name>(signal, wanted, earlier);
  struct sigaction real {};
  if (wanted != nullptr) real = *wanted;
  if (signal == trap::kTrapSignal) {
    const trap::Action own{real.sa_handler, static_cast<unsigned>(real.sa_flags), nullptr, first_word(real.sa_mask)};
    trap::Action before{};
    trap::change_action(signal, wanted != nullptr ? &own : nullptr, &before);
    if (earlier != nullptr) *earlier = {{before.handler}, {{before.mask}}, static_cast<int>(before.flags)};
    return 0;
  }
  first_word(real.sa_mask) = trap::real_mask(first_word(real.sa_mask));
  trap::notice_action(signal, static_cast<unsigned>(real.sa_flags));
  const int result = call_next<Name>(signal, wanted != nullptr ? &real : nullptr, earlier);
  if (result != 0 || earlier == nullptr) return result;
  earlier->sa_flags = static_cast<int>(trap::shown_flags(signal, earlier->sa_handler, earlier->sa_flags));
  earlier->sa_handler = trap::shown_handler(signal, earlier->sa_handler);
  first_word(earlier->sa_mask) = trap::shown_mask(first_word(earlier->sa_mask));
  return 0;
}

}  // namespace

// No spelling is an alias of another: a later library's sigaction may call __sigaction to reach glibc's.
SEA_WRAP(int, sigaction, (int signal, const struct sigaction* wanted, struct sigaction* earlier)) {
  return set_action<"sigaction">(signal, wanted, earlier);
}
SEA_WRAP(int, __sigaction, (int signal, const struct sigaction* wanted, struct sigaction* earlier)) {
  return set_action<"__sigaction">(signal, wanted, earlier);
}

SEA_WRAP(sighandler_t, signal, (int signal, sighandler_t handler)) {
  return set_handler<"signal">(signal, handler, SA_RESTART);
}
SEA_WRAP(sighandler_t, bsd_signal, (int signal, sighandler_t handler)) {
  return set_handler<"bsd_signal">(signal, handler, SA_RESTART);
}
SEA_WRAP(sighandler_t, ssignal, (int signal, sighandler_t handler)) {
  return set_handler<"ssignal">(signal, handler, SA_RESTART);
}
SEA_WRAP(sighandler_t, sysv_signal, (int signal, sighandler_t handler)) {
  return set_handler<"sysv_signal">(signal, handler, SA_RESETHAND | SA_NODEFER);
}
SEA_WRAP(sighandler_t, __sysv_signal, (int signal, sighandler_t handler)) {
  return set_handler<"__sysv_signal">(signal, handler, SA_RESETHAND | SA_NODEFER);
}
SEA_WRAP(sighandler_t, sigset, (int signal, sighandler_t handler)) { return set_handler<"sigset">(signal, handler, 0); }
SEA_WRAP(int, sigignore, (int signal)) { return set_handler<"signal">(signal, SIG_IGN, 0) == SIG_ERR ? -1 : 0; }

SEA_WRAP(int, sigprocmask, (int how, const sigset_t* wanted, sigset_t* earlier)) {
  return change_mask<"sigprocmask">(how, wanted, earlier);
}
SEA_WRAP(int, pthread_sigmask, (int how, const sigset_t* wanted, sigset_t* earlier)) {
  return change_mask<"pthread_sigmask">(how, wanted, earlier);
}
SEA_WRAP(int, sigblock, (int mask)) { return change_mask_the_old_way<"sigblock">(mask); }
SEA_WRAP(int, sigsetmask, (int mask)) { return change_mask_the_old_way<"sigsetmask">(mask); }
SEA_WRAP(int, sighold, (int signal)) { return change_mask_the_old_way<"sighold">(signal); }

// A handler that interrupts one of these runs with the mask that the call was given.
SEA_WRAP(int, sigsuspend, (const sigset_t* mask)) { return call_next<"sigsuspend">(RealSet{mask}.get()); }
SEA_WRAP(int, __sigsuspend, (const sigset_t* mask)) { return call_next<"__sigsuspend">(RealSet{mask}.get()); }
SEA_WRAP(int, ppoll, (void* files, unsigned long count, const timespec* timeout, const sigset_t* mask)) {
  return call_next<"ppoll">(files, count, timeout, RealSet{mask}.get());
}
SEA_WRAP(int, __ppoll_chk,
         (void* files, unsigned long count, const timespec* timeout, const sigset_t* mask, size_t room)) {
  return call_next<"__ppoll_chk">(files, count, timeout, RealSet{mask}.get(), room);
}
SEA_WRAP(int, pselect, (int count, void* in, void* out, void* odd, const timespec* timeout, const sigset_t* mask)) {
  return call_next<"pselect">(count, in, out, odd, timeout, RealSet{mask}.get());
}
SEA_WRAP(int, epoll_pwait, (int fd, void* events, int count, int timeout, const sigset_t* mask)) {
  return call_next<"epoll_pwait">(fd, events, count, timeout, RealSet{mask}.get());
}

SEA_WRAP(int, setcontext, (ucontext_t * target)) {
  keep_unblocked(*target);
  return next<"setcontext", int(ucontext_t*)>()(target);
}
// This must end in a jump, not a call: the context that it saves can be resumed more than once.
SEA_WRAP(int, swapcontext, (ucontext_t * saved, ucontext_t* target)) {
  keep_unblocked(*target);
  return next<"swapcontext", int(ucontext_t*, ucontext_t*)>()(saved, target);
}

}  // namespace sea::preload
