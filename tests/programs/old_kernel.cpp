// old_kernel FEATURE[,FEATURE...] COMMAND...: runs a command as if the kernel lacked these features.
// A seccomp filter, unlike a tracer, costs no time and lets sanitizers work.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <sstream>
#include <string>
#include <vector>

namespace {

using Filter = std::vector<sock_filter>;

constexpr int kNoSeccomp = 77;
// From Linux 5.1 on, a new call has the same number everywhere. Old headers have no names for these.
constexpr uint32_t kFirstAfterLinux4 = 424;
constexpr uint32_t kIoUringSetup = 425;
constexpr uint32_t kOpenat2 = 437;
constexpr uint32_t kFaccessat2 = 439;

sock_filter load(uint32_t offset) { return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset); }
sock_filter fail_with(uint32_t error) { return BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error); }
sock_filter skip_unless(uint16_t test, uint32_t value, uint8_t count) {
  return {static_cast<uint16_t>(BPF_JMP | BPF_K | test), 0, count, value};
}

Filter refuse(uint32_t call, uint32_t error, uint16_t test = BPF_JEQ) {
  return {load(offsetof(seccomp_data, nr)), skip_unless(test, call, 1), fail_with(error)};
}

Filter filter_without(const std::string& feature) {
  if (feature == "io_uring") return refuse(kIoUringSetup, ENOSYS);
  if (feature == "io_uring_permission") return refuse(kIoUringSetup, EPERM);
  if (feature == "openat2") return refuse(kOpenat2, ENOSYS);
  if (feature == "faccessat2") return refuse(kFaccessat2, ENOSYS);
  if (feature == "statx") return refuse(SYS_statx, ENOSYS);
  if (feature == "linux5") return refuse(kFirstAfterLinux4, ENOSYS, BPF_JGE);
  if (feature != "leases") return {};
  return {load(offsetof(seccomp_data, nr)), skip_unless(BPF_JEQ, SYS_fcntl, 3), load(offsetof(seccomp_data, args[1])),
          skip_unless(BPF_JEQ, F_SETLEASE, 1), fail_with(EINVAL)};
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 3) return 2;
  Filter filter;
  std::istringstream features{arguments[1]};
  for (std::string feature; std::getline(features, feature, ',');) {
    const Filter part = filter_without(feature);
    if (part.empty()) {
      std::fprintf(stderr, "old_kernel: unknown feature %s\n", feature.c_str());
      return 2;
    }
    filter.insert(filter.end(), part.begin(), part.end());
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    std::perror("old_kernel: seccomp");
    return kNoSeccomp;
  }
  execvp(arguments[2], arguments + 2);
  std::perror(arguments[2]);
  return 127;
}
