// The way into the kernel: which calls there are, and the steps, delays and faults around each.
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>

#include "adapter.h"
#include "kernel.h"

namespace sea::simulation {

struct Kernel::SystemCall {
  long number;
  const char* name;
  // A letter for each argument: descriptor, path, text, number, octal, or '-' for one that the trace leaves out.
  std::string_view signature;
  bool changes;
  long (*perform)(Kernel&, const Arguments&);
};

namespace {

template <class Type>
Type* pointer(long argument) {
  return reinterpret_cast<Type*>(argument);
}
int integer(long argument) { return static_cast<int>(argument); }
At at(long directory, long path) { return {integer(directory), pointer<const char>(path)}; }

std::string describe(std::string_view signature, const std::array<long, 6>& arguments, const Kernel& kernel) {
  std::string text;
  for (size_t index = 0; index < signature.size(); ++index) {
    const long argument = arguments[index];
    const char kind = signature[index];
    if (kind == 'd' && kernel.inode_of(integer(argument)) != nullptr)
      text += " <" + kernel.inode_of(integer(argument))->path() + '>';
    if ((kind == 'p' || kind == 't') && argument != 0) text.append(" ").append(pointer<const char>(argument));
    if (kind == 'n') text += ' ' + std::to_string(argument);
    if (kind == 'o') text.append(Text<32>{" 0"}.number(static_cast<uint32_t>(argument), 8).view());
  }
  return text;
}

}  // namespace

const Kernel::SystemCall* Kernel::find_call(long number) {
  using A = const Arguments&;
  constexpr auto kNoAttributes = [](Kernel&, A) -> long { return -EOPNOTSUPP; };
  // clang-format off
  static const std::vector<SystemCall> calls{
    {SYS_openat, "open", "dpo", true, [](Kernel& k, A a) { return k.open(at(a[0], a[1]), integer(a[2]), integer(a[3])); }},
    {SYS_close, "close", "d", true, [](Kernel& k, A a) { return k.close(integer(a[0])); }},
    {SYS_newfstatat, "stat", "dp", false, [](Kernel& k, A a) { return k.stat(at(a[0], a[1]), pointer<struct stat>(a[2]), integer(a[3])); }},
    {SYS_fstat, "fstat", "d", false, [](Kernel& k, A a) { return k.stat(at(a[0], 0), pointer<struct stat>(a[1]), 0); }},
    {SYS_fcntl, "fcntl", "dnn", false, [](Kernel& k, A a) { return k.control(integer(a[0]), integer(a[1]), integer(a[2])); }},
    {SYS_read, "read", "d", false, [](Kernel& k, A a) { return k.read(integer(a[0]), pointer<char>(a[1]), a[2], {}); }},
    {SYS_pread64, "pread", "d-nn", false, [](Kernel& k, A a) { return k.read(integer(a[0]), pointer<char>(a[1]), a[2], a[3]); }},
    {SYS_write, "write", "d", true, [](Kernel& k, A a) { return k.write(integer(a[0]), {pointer<char>(a[1]), static_cast<size_t>(a[2])}, {}); }},
    {SYS_pwrite64, "pwrite", "d-nn", true, [](Kernel& k, A a) { return k.write(integer(a[0]), {pointer<char>(a[1]), static_cast<size_t>(a[2])}, a[3]); }},
    {SYS_lseek, "lseek", "dnn", false, [](Kernel& k, A a) { return k.seek(integer(a[0]), a[1], integer(a[2])); }},
    {SYS_fsync, "fsync", "d", false, [](Kernel& k, A a) { return k.sync(k.inode_of(integer(a[0]))); }},
    {SYS_ftruncate, "ftruncate", "dn", true, [](Kernel& k, A a) { return k.truncate(k.inode_of(integer(a[0])), a[1]); }},
    {SYS_truncate, "truncate", "pn", true, [](Kernel& k, A a) { return k.truncate(k.resolve(at(AT_FDCWD, a[0]), 0).inode, a[1]); }},
    {SYS_getdents64, "getdents", "d", false, [](Kernel& k, A a) { return k.list(integer(a[0]), pointer<char>(a[1]), a[2]); }},
    {SYS_mkdirat, "mkdir", "dpo", true, [](Kernel& k, A a) { return k.create(k.resolve(at(a[0], a[1]), AT_SYMLINK_NOFOLLOW), S_IFDIR | integer(a[2])); }},
    {SYS_symlinkat, "symlink", "tdp", true, [](Kernel& k, A a) { return k.create(k.resolve(at(a[1], a[2]), AT_SYMLINK_NOFOLLOW), S_IFLNK | 0777, pointer<char>(a[0])); }},
    {SYS_linkat, "link", "dpdp", true, [](Kernel& k, A a) { return k.link(at(a[0], a[1]), at(a[2], a[3]), integer(a[4])); }},
    {SYS_unlinkat, "unlink", "dp", true, [](Kernel& k, A a) { return k.unlink(at(a[0], a[1]), integer(a[2])); }},
    {SYS_renameat, "rename", "dpdp", true, [](Kernel& k, A a) { return k.rename(at(a[0], a[1]), at(a[2], a[3]), 0); }},
    {SYS_renameat2, "rename", "dpdp", true, [](Kernel& k, A a) { return k.rename(at(a[0], a[1]), at(a[2], a[3]), integer(a[4])); }},
    {SYS_readlinkat, "readlink", "dp", false, [](Kernel& k, A a) { return k.read_link(at(a[0], a[1]), pointer<char>(a[2]), a[3]); }},
    {SYS_faccessat, "access", "dpn", false, [](Kernel& k, A a) { return k.access(at(a[0], a[1]), integer(a[2])); }},
    {SYS_fchmodat, "chmod", "dpo", true, [](Kernel& k, A a) { return k.chmod(at(a[0], a[1]), integer(a[2])); }},
    {SYS_fchmod, "fchmod", "do", true, [](Kernel& k, A a) { return k.chmod(at(a[0], 0), integer(a[1])); }},
    {SYS_utimensat, "utimens", "dp", true, [](Kernel& k, A a) { return k.set_times(at(a[0], a[1]), pointer<timespec>(a[2]), integer(a[3])); }},
    {SYS_fchownat, "chown", "dp", true, [](Kernel&, A) { return 0L; }},
    {SYS_getxattr, "getxattr", "p", false, kNoAttributes},
    {SYS_listxattr, "listxattr", "p", false, kNoAttributes},
    {SYS_llistxattr, "listxattr", "p", false, kNoAttributes},
    {SYS_flistxattr, "listxattr", "d", false, kNoAttributes},
    {SYS_removexattr, "removexattr", "p", false, kNoAttributes},
      // clang-format on
      {SYS_fallocate, "fallocate", "d-nn", true,
       [](Kernel& k, A a) -> long {
         Inode* const inode = k.inode_of(integer(a[0]));
         return inode == nullptr ? -EBADF : k.truncate(inode, std::max<size_t>(inode->contents.size(), a[2] + a[3]));
       }},
      {SYS_sendfile, "sendfile", "dd", true,
       [](Kernel& k, A a) -> long {
         std::string bytes(a[3], '\0');
         const long got = k.read(integer(a[1]), bytes.data(), bytes.size(), *pointer<off_t>(a[2]));
         if (got > 0) *pointer<off_t>(a[2]) += got;
         return got <= 0 ? got : k.write(integer(a[0]), bytes.substr(0, got), {});
       }},
      // Dropping the cached pages shows what a failed sync has lost.
      {SYS_fadvise64, "fadvise", "d", false,
       [](Kernel& k, A a) {
         Inode& inode = *k.inode_of(integer(a[0]));
         if (!std::exchange(inode.lost_writes, false)) return 0L;
         inode.contents.resize(0);
         inode.contents.write(0, inode.durable);
         return 0L;
       }},
      {SYS_syncfs, "syncfs", "d", false,
       [](Kernel& k, A) {
         for (Inode& inode : k.inodes_) k.sync(&inode);
         return 0L;
       }},
  };
  const auto found = std::ranges::find(calls, number, &SystemCall::number);
  return found != calls.end() ? &*found : nullptr;
}

// Whether the view maps a buffer depends on what earlier schedules left in its pool, so memory calls are never steps.
std::optional<long> Kernel::call_without_files(long number, const Arguments& a) {
  switch (number) {
    case SYS_rt_sigprocmask:
    case SYS_madvise:
    case SYS_msync:
    case SYS_flock:
    case SYS_wait4:
      return 0;
    case SYS_clock_gettime:
      return read_clock(integer(a[0]), pointer<timespec>(a[1]));
    case SYS_nanosleep:
      scheduler.sleep(to_nanoseconds(*pointer<timespec>(a[0])));
      return 0;
    case SYS_sched_yield:
      scheduler.sleep(kMicrosecond);
      return 0;
    case SYS_futex:
      return futex(pointer<std::atomic<uint32_t>>(a[0]), integer(a[1]), integer(a[2]), pointer<timespec>(a[3]));
    case SYS_ppoll:
      return poll(pointer<pollfd>(a[0]), a[1], pointer<timespec>(a[2]));
    case SYS_mmap:
      return map(a[1], integer(a[3]), integer(a[4]), a[5]);
    case SYS_mremap:
      return Contents::is_mapped(pointer<char>(a[0])) ? a[0] : -ENOMEM;
    case SYS_munmap:
      anonymous_memory_.erase(a[0]);
      return 0;
    case SYS_statfs:  // of no size, so that a tier's budget is its only limit
      *pointer<struct statfs>(a[1]) = {};
      return 0;
    case SYS_prlimit64:
      *pointer<rlimit>(a[3]) = {RLIM_INFINITY, RLIM_INFINITY};
      return 0;
    case SYS_getpid:
      return process().id;
    case SYS_gettid:
      return scheduler.thread().id;
    case SYS_geteuid:
    case SYS_getegid:
      return kUser;
    case SYS_getrandom:
      std::generate_n(pointer<char>(a[0]), a[1], [&] { return static_cast<char>(random.next()); });
      return a[1];
    case SYS_kill:
      return std::ranges::any_of(processes_, [&](const Process& each) { return each.alive && each.id == a[0]; })
                 ? 0
                 : -ESRCH;
    case SYS_statx:  // as on an old kernel, so Sea uses fstat
      return -ENOSYS;
    case SYS_socket:  // so open files never move
      return -EAFNOSUPPORT;
    case SYS_clone:  // the view forks for nothing else
      hooks_.start_standby_mover();
      return processes_.back().id;
    default:
      return {};
  }
}

bool Kernel::touches_base(const SystemCall& call, const Arguments& arguments) {
  const size_t first = call.signature.find_first_of("dp");
  At place = call.signature[first] == 'p' ? at(AT_FDCWD, arguments[first]) : at(arguments[first], 0);
  if (call.signature.substr(first).starts_with("dp")) place.path = pointer<char>(arguments[first + 1]);
  const std::string_view path = place.path != nullptr ? place.path : "";
  if (path.starts_with("/proc/self/fd/")) {
    place.dir = std::atoi(&path[path.find("fd/") + 3]);
  } else if (path.starts_with('/')) {
    return path.starts_with("/base");
  }
  return inode_of(place.dir) != nullptr && inode_of(place.dir)->device == Device::base;
}

long Kernel::call_with_fault(const SystemCall& call, const Arguments& arguments, Fault fault) {
  if (fault == Fault::no_room) return -ENOSPC;
  if (call.number == SYS_fsync) {
    Inode& inode = *inode_of(integer(arguments[0]));
    inode.lost_writes |= inode.durable != inode.contents.text();
    inode.rewritten.clear();
    return -EIO;
  }
  if (call.number == SYS_close || (call.changes && fault == Fault::fails_but_happens)) {
    const long result = call.perform(*this, arguments);
    if (call.number == SYS_openat && result >= 0) close(integer(result));
    return -EIO;
  }
  const int error = call.changes ? random.pick({-EIO, -ESTALE, -ENOSPC}) : random.pick({-EIO, -ESTALE});
  has_faulted_as_if_full |= error == -ENOSPC;
  return error;
}

long Kernel::call_with_files(const SystemCall& call, const Arguments& arguments) {
  if (adapter::holds_table_lock())
    scheduler.stop(std::string{"lock: "} + call.name + " was called under the table's lock");
  if (instant_ > 0) return call.perform(*this, arguments);
  const bool on_base = touches_base(call, arguments);
  const auto travel = [&] {
    if (on_base) scheduler.note_progress();
    if (on_base && machine_.base_latency > 0) scheduler.sleep(random.duration(machine_.base_latency));
    step();
  };
  travel();
  const std::string text = verbose_ ? describe(call.signature, arguments, *this) : "";
  const Inode* synced = call.number == SYS_fsync ? inode_of(integer(arguments[0])) : nullptr;
  const Fault fault = on_base
                          ? hooks_.fault_for_base_call(synced, call.number == SYS_pwrite64 || call.number == SYS_write)
                          : Fault::none;
  const long result = fault == Fault::none ? call.perform(*this, arguments) : call_with_fault(call, arguments, fault);
  // Errors only, since addresses and the length of the manifest depend on the real process.
  digest_ = (digest_ + call.number + std::min(result, 0L)) * 31 + scheduler.now();
  if (verbose_ && (call.number != SYS_read || inode_of(integer(arguments[0])) != nullptr)) {
    const uint64_t digest = digest_;
    trace("    " + (call.name + text) + " = " +
          (result < 0 ? strerrorname_np(integer(-result)) : std::to_string(result)) +
          (fault == Fault::none                ? ""
           : fault != Fault::fails_but_happens ? " (FAULT)"
                                               : " (FAULT, but it happened)"));
    digest_ = digest;
  }
  if (std::exchange(base_changed_, false)) hooks_.after_change();
  if (on_base) travel();
  return result;
}

long Kernel::interpose(long number, long a, long b, long c, long d, long e, long f) {
  Kernel& kernel = get();
  const Arguments arguments{a, b, c, d, e, f};
  if (const std::optional<long> result = kernel.call_without_files(number, arguments)) return *result;
  const SystemCall* call = find_call(number);
  if (call == nullptr) kernel.scheduler.stop("the simulated kernel lacks system call " + std::to_string(number));
  return kernel.call_with_files(*call, arguments);
}

}  // namespace sea::simulation
