#include "intercept/common/launch.h"

#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <span>

#include "intercept/common/variables.h"
#include "intercept/common/words.h"
#include "support/fd.h"

namespace sea::preload {
namespace {

// glibc's record of a file action. It has only ever gained kinds at the end.
struct FileAction {
  enum Kind : int { close, duplicate, open, change_directory, change_to_descriptor, close_from, take_terminal } kind;
  struct Open {
    int fd;
    const char* path;
    int flags;
    mode_t mode;
  };
  union {
    std::array<int, 2> fds;
    Open file;
    const char* directory;
  };
};

struct Spawn {
  const ChildSteps& steps;
  const char* file;
  Launch launch;
  std::span<const FileAction> actions;
  const posix_spawnattr_t* attributes;
  short flags = 0;
  uint64_t signal_mask = 0;
  int error = 0;  // written by the child, which shares this memory until it has started the program
};

constexpr short kKnownFlags = POSIX_SPAWN_RESETIDS | POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF |
                              POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSCHEDPARAM | POSIX_SPAWN_SETSCHEDULER |
                              POSIX_SPAWN_USEVFORK | POSIX_SPAWN_SETSID;

void set_signal_mask(uint64_t mask, uint64_t* before = nullptr) {
  sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, before, sizeof mask);
}

uint64_t kernel_set(const sigset_t& set) {
  uint64_t bits = 0;
  std::memcpy(&bits, &set, sizeof bits);
  return bits;
}

// The parent's handlers must not run in a child that shares its memory.
void reset_handlers(const Spawn& spawn) {
  struct KernelAction {
    sighandler_t handler;
    std::array<uint64_t, 3> rest;
  };
  sigset_t defaults{};
  if ((spawn.flags & POSIX_SPAWN_SETSIGDEF) != 0) posix_spawnattr_getsigdefault(spawn.attributes, &defaults);
  for (int signal = 1; signal <= 64; ++signal) {
    KernelAction action{};
    sys::call(SYS_rt_sigaction, signal, nullptr, &action, sizeof(uint64_t));
    if (action.handler == SIG_DFL || (action.handler == SIG_IGN && (kernel_set(defaults) >> (signal - 1) & 1) == 0))
      continue;
    action = {};
    sys::call(SYS_rt_sigaction, signal, &action, nullptr, sizeof(uint64_t));
  }
}

long apply_attributes(const Spawn& spawn) {
  const auto has = [&](int flag) { return (spawn.flags & flag) != 0; };
  long result = 0;
  if (has(POSIX_SPAWN_SETSCHEDPARAM | POSIX_SPAWN_SETSCHEDULER)) {
    sched_param parameters{};
    int policy = 0;
    posix_spawnattr_getschedparam(spawn.attributes, &parameters);
    posix_spawnattr_getschedpolicy(spawn.attributes, &policy);
    result = has(POSIX_SPAWN_SETSCHEDULER) ? sys::call(SYS_sched_setscheduler, 0, policy, &parameters)
                                           : sys::call(SYS_sched_setparam, 0, &parameters);
  }
  if (result >= 0 && has(POSIX_SPAWN_SETSID)) result = sys::call(SYS_setsid);
  if (result >= 0 && has(POSIX_SPAWN_SETPGROUP)) {
    pid_t group = 0;
    posix_spawnattr_getpgroup(spawn.attributes, &group);
    result = sys::call(SYS_setpgid, 0, group);
  }
  if (result >= 0 && has(POSIX_SPAWN_RESETIDS)) result = sys::call(SYS_setresuid, -1, sys::call(SYS_getuid), -1);
  if (result >= 0 && has(POSIX_SPAWN_RESETIDS)) result = sys::call(SYS_setresgid, -1, sys::call(SYS_getgid), -1);
  return result;
}

long open_as(const ChildSteps& steps, const FileAction::Open& file) {
  sys::close(file.fd);
  const long fd = steps.open(file.path, file.flags, file.mode);
  if (fd < 0 || fd == file.fd) return fd;
  const Fd opened{static_cast<int>(fd)};
  return sys::call(SYS_dup3, fd, file.fd, 0);
}

long close_from(int first) {
  if (sys::call(syscalls::kCloseRange, first, ~0U, 0) == 0) return 0;
  rlimit files{};
  sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &files);
  for (rlim_t fd = first; fd < files.rlim_cur; ++fd) sys::close(static_cast<int>(fd));
  return 0;
}

long apply(const ChildSteps& steps, const FileAction& action) {
  const auto [fd, second] = action.fds;
  switch (action.kind) {
    case FileAction::close:
      return sys::close(fd), 0;
    case FileAction::duplicate:
      return fd == second ? sys::fcntl(fd, F_SETFD, 0) : sys::call(SYS_dup3, fd, second, 0);
    case FileAction::open:
      return open_as(steps, action.file);
    case FileAction::change_directory:
      return steps.change_directory(action.directory);
    case FileAction::change_to_descriptor:
      return steps.change_to_descriptor(fd);
    case FileAction::close_from:
      return close_from(fd);
    case FileAction::take_terminal: {
      constexpr int kSetForegroundGroup = 0x5410;  // TIOCSPGRP
      const pid_t group = sys::status(SYS_getpgid, 0);
      return sys::call(SYS_ioctl, fd, kSetForegroundGroup, &group);
    }
  }
  return -ENOSYS;
}

int run_child(void* argument) {
  auto& spawn = *static_cast<Spawn*>(argument);
  reset_handlers(spawn);
  long result = apply_attributes(spawn);
  for (const FileAction& action : spawn.actions) {
    if (result >= 0) result = apply(spawn.steps, action);
  }
  if (result >= 0) {
    sigset_t wanted{};
    if ((spawn.flags & POSIX_SPAWN_SETSIGMASK) != 0) posix_spawnattr_getsigmask(spawn.attributes, &wanted);
    set_signal_mask((spawn.flags & POSIX_SPAWN_SETSIGMASK) != 0 ? kernel_set(wanted) : spawn.signal_mask);
    result = spawn.steps.launch(spawn.file, spawn.launch);
  }
  spawn.error = static_cast<int>(-result);
  return 127;
}

size_t stack_size_for(const Launch& launch) {
  size_t size = 256 << 10;
  for (char* const* list : {launch.arguments, launch.environment}) {
    for (; list != nullptr && *list != nullptr; ++list) size += 2 * sizeof(char*);
  }
  const char* preloads = find_variable(launch.environment, "LD_PRELOAD");
  return (size + (preloads != nullptr ? strlen(preloads) : 0) + 4095) / 4096 * 4096;
}

// Before Linux 5.4 nobody could wait for such a child, and glibc refuses to start one.
bool has_process_descriptors() {
  constexpr int kByDescriptor = 3;  // P_PIDFD
  return sys::call(SYS_waitid, kByDescriptor, INT_MAX, nullptr, WEXITED | WNOHANG, nullptr) == -EBADF;
}

int start_child(pid_t* started, Spawn& spawn) {
  constexpr int kCloneDescriptor = 0x1000;  // CLONE_PIDFD
  if (spawn.launch.gives_descriptor && !has_process_descriptors()) return ENOSYS;
  const size_t size = stack_size_for(spawn.launch);
  const long stack =
      sys::call(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack < 0) return static_cast<int>(-stack);
  const int saved = errno;
  set_signal_mask(~uint64_t{0}, &spawn.signal_mask);
  const int flags = CLONE_VM | CLONE_VFORK | SIGCHLD | (spawn.launch.gives_descriptor ? kCloneDescriptor : 0);
  int descriptor = -1;
  const pid_t child = clone(run_child, reinterpret_cast<void*>(stack + size), flags, &spawn, &descriptor);
  if (child < 0) spawn.error = errno;
  if (child > 0 && spawn.error != 0) sys::call(SYS_wait4, child, nullptr, 0, nullptr);
  if (child > 0 && spawn.error != 0 && descriptor >= 0) sys::close(descriptor);
  set_signal_mask(spawn.signal_mask);
  sys::call(SYS_munmap, stack, size);
  errno = saved;
  if (spawn.error == 0 && started != nullptr) *started = spawn.launch.gives_descriptor ? descriptor : child;
  return spawn.error;
}

std::span<const FileAction> list_of(const posix_spawn_file_actions_t* actions) {
  if (actions == nullptr) return {};
  return {reinterpret_cast<const FileAction*>(actions->__actions), static_cast<size_t>(actions->__used)};
}

}  // namespace

long try_each_path(const char* file, const Launch& how, FunctionRef<long(const char*)> attempt) {
  if (!how.searches_path || file == nullptr || std::strchr(file, '/') != nullptr) return attempt(file);
  if (file[0] == '\0') return -ENOENT;
  const char* variable = find_variable(environ, "PATH");
  std::string_view directories = variable != nullptr ? variable : "/bin:/usr/bin";
  long result = -ENOENT;
  for (bool denied = false;; directories = after(directories, directories.find(':') + 1)) {
    const std::string_view directory = before(directories, std::min(directories.find(':'), directories.size()));
    PathText candidate{directory};
    candidate << (directory.empty() ? "" : "/") << file;
    if (!candidate.overflowed()) result = attempt(candidate.c_str());
    denied |= result == -EACCES;
    const bool elsewhere = result == -EACCES || result == -ENOENT || result == -ENOTDIR || result == -ESTALE ||
                           result == -ENODEV || result == -ETIMEDOUT;
    if (!elsewhere) return result;
    if (directory.size() == directories.size()) return denied ? -EACCES : result;
  }
}

bool changes_directory(const posix_spawn_file_actions_t* actions) {
  return std::ranges::any_of(list_of(actions), [](const FileAction& action) {
    return action.kind == FileAction::change_directory || action.kind == FileAction::change_to_descriptor;
  });
}

std::optional<int> spawn_by_steps(const ChildSteps& steps, pid_t* started, const char* file,
                                  const posix_spawn_file_actions_t* actions, const posix_spawnattr_t* attributes,
                                  const Launch& how) {
  Spawn child{steps, file, how, list_of(actions), attributes};
  if (attributes != nullptr) posix_spawnattr_getflags(attributes, &child.flags);
  const auto is_known = [](const FileAction& action) { return action.kind <= FileAction::take_terminal; };
  if ((child.flags & ~kKnownFlags) != 0 || !std::ranges::all_of(child.actions, is_known)) return std::nullopt;
  return start_child(started, child);
}

}  // namespace sea::preload
