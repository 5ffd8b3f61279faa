#include "intercept/trap/filters.h"

#include <linux/filter.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include <algorithm>

#include "intercept/trap/arming.h"

namespace sea::trap {
namespace {

// Runs the filter as the kernel would, on a call whose other arguments are zero. In doubt the answer is no.
bool allows(const sock_fprog& filter, long number) {
  std::array<uint32_t, sizeof(seccomp_data) / sizeof(uint32_t)> data{static_cast<uint32_t>(number), kArchitecture};
  if (number == SYS_prctl) data[offsetof(seccomp_data, args) / sizeof(uint32_t)] = kSetDispatch;
  uint32_t value = 0;
  for (size_t at = 0; at < filter.len; ++at) {
    const sock_filter& step = filter.filter[at];
    const auto branch = [&](bool holds) { at += holds ? step.jt : step.jf; };
    switch (step.code) {
      case BPF_LD | BPF_ABS:
        value = data[step.k / sizeof(uint32_t) % data.size()];
        break;
      case BPF_ALU | BPF_AND:
        value &= step.k;
        break;
      case BPF_JMP:
        at += step.k;
        break;
      case BPF_JMP | BPF_JEQ:
        branch(value == step.k);
        break;
      case BPF_JMP | BPF_JGT:
        branch(value > step.k);
        break;
      case BPF_JMP | BPF_JGE:
        branch(value >= step.k);
        break;
      case BPF_JMP | BPF_JSET:
        branch((value & step.k) != 0);
        break;
      case BPF_RET:
        return step.k == SECCOMP_RET_ALLOW || step.k == SECCOMP_RET_LOG;
      default:
        return false;
    }
  }
  return false;
}

// A filter that is null only asks whether the kernel has seccomp.
bool hinders(const sock_fprog* filter) {
  if (filter == nullptr || filter->filter == nullptr) return false;
  const auto is_refused = [&](long number) { return !allows(*filter, number); };
  for (long number = 0; number < static_cast<long>(syscalls::kTable.size()); ++number) {
    const syscalls::Kind kind = syscalls::describe(number).kind;
    const bool is_only_passed_on = kind == syscalls::Kind::mount || kind == syscalls::Kind::make_ring;
    if (kind != syscalls::Kind::none && !is_only_passed_on && is_refused(number)) return true;
  }
  return std::ranges::any_of(
      std::array{SYS_clock_gettime, SYS_get_robust_list, SYS_getpid, SYS_gettid, SYS_mprotect, SYS_munmap,
                 SYS_nanosleep, SYS_prctl, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_set_robust_list},
      is_refused);
}

}  // namespace

bool displaces_trap(long number, const Words& word) {
  const int first = word[0];
  const int second = word[1];
  if (number == SYS_seccomp)
    return first == SECCOMP_SET_MODE_STRICT ? second == 0 : first == SECCOMP_SET_MODE_FILTER && hinders(word[2]);
  if (number != SYS_prctl) return false;
  if (first != PR_SET_SECCOMP) return first == kSetDispatch;
  return second == SECCOMP_MODE_STRICT || (second == SECCOMP_MODE_FILTER && hinders(word[2]));
}

}  // namespace sea::trap
