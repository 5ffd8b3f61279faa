#include "run/trap_support.h"

#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <filesystem>

#include "launch/node.h"
#include "launch/settings.h"
#include "support/error.h"
#include "support/open_files.h"
#include "support/text.h"

namespace sea::run {
namespace {

int turn_dispatch_off() {
  constexpr int kSetDispatch = 59;  // PR_SET_SYSCALL_USER_DISPATCH
  return prctl(kSetDispatch, 0L, 0L, 0L, 0L);
}

}  // namespace

std::string loader_path() { return std::filesystem::path{preload_library()}.replace_filename(kLoaderName); }

std::string objection_to_trap() {
  if (!is_on("trap")) return setting("trap").origin + " is off";
  if (access(loader_path().c_str(), X_OK) != 0) return printable(loader_path()) + " is missing; install Sea again";
#ifdef __x86_64__
  constexpr unsigned long kSetsThreadPointer = 2;  // HWCAP2_FSGSBASE
  if (turn_dispatch_off() != 0) return "the kernel refuses Syscall User Dispatch, which came with Linux 5.11";
  if ((getauxval(AT_HWCAP2) & kSetsThreadPointer) == 0) return "the processor lacks FSGSBASE";
#endif
  return {};
}

void leave_trap() { turn_dispatch_off(); }

}  // namespace sea::run
