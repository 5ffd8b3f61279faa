// openat2, which glibc has had since 2.43. Each library's syscall() knows the call.
#include <unistd.h>

#include "bpf/system_calls.h"
#include "intercept/common/symbols.h"

namespace sea::preload {

SEA_EXPORT int sea_versioned_openat2(int dir, const char* path, const void* how, size_t size) {
  return static_cast<int>(syscall(syscalls::kOpenat2, dir, path, how, size));
}
SEA_VERSION(openat2, "openat2@GLIBC_2.43");

}  // namespace sea::preload
