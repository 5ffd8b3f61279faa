// Stands in for Linux: processes, descriptors, and the file systems /base, /tier, /plain and /proc.
// While a Kernel exists it takes every sys::call. Each call happens at one instant, between two of the scheduler's
// steps.
#pragma once

#include <poll.h>

#include <deque>
#include <optional>

#include "inode.h"
#include "scheduler.h"
#include "support/path.h"

namespace sea::simulation {

struct OpenFile {
  Inode* inode = nullptr;
  int flags = 0;
  size_t offset = 0;
  std::string last_listed;
  bool has_lease = false;
  // An eventfd is readable while this differs from `offset`.
  const std::atomic<uint32_t>* counter = nullptr;
};

struct Process {
  pid_t id;
  Actor actor;
  std::string name;
  mode_t umask;
  bool alive = true;
  std::map<int, OpenFile> files;
};

// How the machine behaves.
struct Machine {
  Nanoseconds base_latency = 0;  // at most
  Nanoseconds clock_tick = 1;    // of files' times
  bool reuses_inodes = false;
  bool has_leases = true;
};

enum class Fault : uint8_t { none, fails, fails_but_happens, no_room };

// What the kernel asks and tells the rest of the test.
class Hooks {
 public:
  virtual ~Hooks() = default;
  // Before and after each step that others could notice. It may kill any process.
  virtual void at_step() = 0;
  virtual Fault fault_for_base_call(const Inode* synced, bool is_write) = 0;  // `synced` is null unless it is fsync
  virtual void start_standby_mover() = 0;
  // These are about the base alone.
  virtual void before_unlink(const Inode& inode, std::string_view name) = 0;
  virtual void before_replacement(const Inode& inode) = 0;
  virtual void before_truncation(const Inode& inode) = 0;
  virtual void after_change() = 0;
};

class Kernel {
 public:
  // Meanwhile calls take no time, never fail by a fault, and are not traced.
  class Instantly {
   public:
    Instantly() { ++get().instant_; }
    Instantly(const Instantly&) = delete;
    Instantly& operator=(const Instantly&) = delete;
    ~Instantly() { --get().instant_; }
  };

  Kernel(Scheduler& threads, Random& choices, Machine machine, Hooks& hooks, bool verbose);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel();
  static Kernel& get() { return *instance; }
  static bool exists() { return instance != nullptr; }

  Process& start(Actor actor, std::string name, std::function<void()> work);
  // If that is the caller's process, the caller must then yield.
  void kill(Process& victim);
  void wait_for(const Process& other);
  [[nodiscard]] Process& process() const { return *scheduler.thread().process; }
  [[nodiscard]] std::deque<Process>& processes() { return processes_; }

  // A scheduling point at which the caller may also be killed.
  void step();
  // A descriptor that is readable at first, and again whenever the counter has changed. wake_pollers() announces that.
  int watch(const std::atomic<uint32_t>& counter);
  void wake_pollers() { scheduler.wake(&processes_); }

  [[nodiscard]] Inode& mount(std::string_view name) const { return *root_->find(name); }
  [[nodiscard]] Inode* inode_of(int fd) const;
  [[nodiscard]] Nanoseconds wall_time() const;
  // Adds a line to the trace. Its digest tells whether two schedules were the same.
  void trace(const std::string& line);
  [[nodiscard]] uint64_t digest() const { return digest_; }

  Scheduler& scheduler;
  Random& random;
  const pthread_mutex_t* table_lock = nullptr;
  bool has_faulted_as_if_full = false;
  // The simulated /proc is empty, so a mover that looks there for the holders of a file finds none, and moves none.
  bool has_hidden_holders = false;

 private:
  struct SystemCall;
  using Arguments = std::array<long, 6>;
  // The end of a path. The inode is null if the directory has no such name.
  struct Place {
    int error = 0;
    Inode* directory = nullptr;
    std::string name;
    Inode* inode = nullptr;
    [[nodiscard]] int error_if_absent() const { return error != 0 ? error : inode == nullptr ? -ENOENT : 0; }
  };

  // system_calls.cpp
  static long interpose(long number, long a, long b, long c, long d, long e, long f);
  static const SystemCall* find_call(long number);
  std::optional<long> call_without_files(long number, const Arguments& arguments);
  long call_with_files(const SystemCall& call, const Arguments& arguments);
  long call_with_fault(const SystemCall& call, const Arguments& arguments, Fault fault);
  bool touches_base(const SystemCall& call, const Arguments& arguments);

  // kernel.cpp
  long read_clock(clockid_t clock, timespec* time);
  long futex(const std::atomic<uint32_t>* word, int operation, uint32_t value, const timespec* timeout);
  long poll(pollfd* watched, size_t count, const timespec* timeout);
  long map(size_t size, int flags, int fd, size_t offset);
  void rebuild_proc();

  // names.cpp
  Inode& make_inode(Device device, mode_t mode);
  void release_if_unused(Inode& inode);
  void note_change(Inode& inode);
  void set_name(Inode& directory, const std::string& name, Inode* inode);
  Place walk(Inode* directory, std::string_view path, bool follow, int& links);
  Place resolve(At at, int flags);
  long create(const Place& place, mode_t mode, std::string_view contents = {});
  long link(At from, At to, int flags);
  long unlink(At at, int flags);
  long rename(At from, At to, unsigned flags);
  long stat(At at, struct stat* status, int flags);
  long read_link(At at, char* out, size_t size);
  long access(At at, int how);
  long chmod(At at, mode_t mode);
  long set_times(At at, const timespec* times, int flags);

  // descriptors.cpp
  [[nodiscard]] OpenFile* file(int fd) const;
  int install(OpenFile opened);
  void release(OpenFile& opened);
  long open(At at, int flags, mode_t mode);
  long close(int fd);
  long read(int fd, char* out, size_t size, std::optional<size_t> offset);
  long write(int fd, std::string_view bytes, std::optional<size_t> offset);
  long truncate(Inode* inode, size_t size);
  long seek(int fd, size_t offset, int whence);
  long sync(Inode* inode);
  long control(int fd, int command, int argument);
  long list(int fd, char* out, size_t size);

  static inline Kernel* instance = nullptr;
  Machine machine_;
  Hooks& hooks_;
  bool verbose_;
  uint64_t digest_ = 0;
  int instant_ = 0;
  std::deque<Process> processes_;
  std::deque<Inode> inodes_;
  Inode* root_;
  std::map<Device, std::vector<ino_t>> free_numbers_;
  std::map<long, std::vector<char>> anonymous_memory_;
  bool proc_is_stale_ = true;
  bool base_changed_ = false;
};

}  // namespace sea::simulation
