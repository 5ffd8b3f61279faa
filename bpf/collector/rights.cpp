#include "bpf/collector/rights.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace sea::collector {
namespace {

// The low and the high halves of each set.
using Capabilities = std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3>;

long exchange_capabilities(long call, Capabilities& sets) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  return syscall(call, &header, sets.data());
}

Capabilities own_capabilities() {
  Capabilities sets{};
  exchange_capabilities(SYS_capget, sets);
  return sets;
}

}  // namespace

bool has_right_to_trace() {
  const Capabilities sets = own_capabilities();
  const auto has = [&](int which) { return (sets[CAP_TO_INDEX(which)].effective & CAP_TO_MASK(which)) != 0; };
  return has(CAP_SYS_ADMIN) || (has(CAP_BPF) && has(CAP_PERFMON));
}

void describe_caller(TracerSettings& settings) {
  const Capabilities sets = own_capabilities();
  settings.user = getuid();
  settings.group = getgid();
  // The one set that is still the caller's. It holds whatever the caller's children are born with.
  settings.capabilities = __u64{sets[1].inheritable} << 32 | sets[0].inheritable;
}

int open_callers_process(pid_t process) {
  const auto handle = static_cast<int>(syscall(__NR_pidfd_open, process, 0));
  void* list = nullptr;
  size_t size = 0;
  // This call makes ptrace's check with the real ids, changes nothing, and needs no /proc.
  if (handle >= 0 && syscall(SYS_get_robust_list, process, &list, &size) == 0) return handle;
  const int error = errno;
  throw Refusal{"process " + std::to_string(process) + " cannot be traced (" + std::generic_category().message(error) +
                "): it must be your own, and have no privilege that you lack"};
}

void drop_capabilities() {
  Capabilities none{};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || exchange_capabilities(SYS_capset, none) != 0)
    throw Refusal{"sea-collector cannot give up its capabilities; a security policy must allow it capset and prctl"};
}

}  // namespace sea::collector
