// The kernel's processes, clocks, waits and memory.
#include "kernel.h"

#include <sys/mman.h>

#include <cstdio>

namespace sea::simulation {

Kernel::Kernel(Scheduler& threads, Random& choices, Machine machine, Hooks& hooks, bool verbose)
    : scheduler{threads}, random{choices}, machine_{machine}, hooks_{hooks}, verbose_{verbose} {
  root_ = &make_inode(Device::root, S_IFDIR | 0555);
  root_->links = 1;
  for (const auto& [name, device] :
       {std::pair{"base", Device::base}, {"tier", Device::tier}, {"plain", Device::plain}}) {
    Inode& top = make_inode(device, S_IFDIR | 0755);
    top.links = 1;
    top.parent = root_;
    top.name = name;
    root_->names[name].inode = &top;
  }
  instance = this;
  sys::interposer = interpose;
}

Kernel::~Kernel() {
  sys::interposer = nullptr;
  instance = nullptr;
}

Process& Kernel::start(Actor actor, std::string name, std::function<void()> work) {
  const auto id = static_cast<pid_t>(100 + processes_.size());
  Process& started = processes_.emplace_back(Process{id, actor, std::move(name), actor == Actor::mover ? 0U : 022U});
  proc_is_stale_ = true;
  scheduler.spawn(started, [this, &started, work = std::move(work)] {
    work();
    kill(started);
  });
  return started;
}

void Kernel::kill(Process& victim) {
  victim.alive = false;
  for (auto& opened : victim.files) release(opened.second);
  victim.files.clear();
  proc_is_stale_ = true;
  scheduler.kill(victim);
  scheduler.wake(&victim);
  scheduler.note_progress();
}

void Kernel::wait_for(const Process& other) {
  while (other.alive) scheduler.wait(&other);
}

void Kernel::step() {
  if (instant_ > 0) return;
  scheduler.step();
  hooks_.at_step();
}

Nanoseconds Kernel::wall_time() const {
  constexpr Nanoseconds kEpoch = 1'700'000'000 * kSecond + 123;
  return kEpoch + scheduler.now() / machine_.clock_tick * machine_.clock_tick;
}

void Kernel::trace(const std::string& line) {
  digest_ = hash_bytes(line, digest_ + scheduler.now());
  if (!verbose_) return;
  std::fprintf(stderr, "%11.6f %-10s %s\n", static_cast<double>(scheduler.now()) / kSecond, process().name.c_str(),
               line.c_str());
}

// A transaction reads the clock between its edits, which is how a kill lands before its commit.
long Kernel::read_clock(clockid_t clock, timespec* time) {
  const auto& held = scheduler.thread().held;
  if (!held.empty() && held.back() == table_lock) {
    step();
  } else if (instant_ == 0) {
    scheduler.step();
  }
  *time = to_timespec(clock == CLOCK_MONOTONIC ? scheduler.now() : wall_time());
  return 0;
}

long Kernel::futex(const std::atomic<uint32_t>* word, int operation, uint32_t value, const timespec* timeout) {
  step();
  if ((operation & FUTEX_CMD_MASK) == FUTEX_WAKE) {
    scheduler.wake(word);
    wake_pollers();
    return 0;
  }
  if (*word != value) return -EAGAIN;
  scheduler.wait(word, timeout != nullptr ? to_nanoseconds(*timeout) : kForever);
  return 0;
}

int Kernel::watch(const std::atomic<uint32_t>& counter) { return install({.offset = SIZE_MAX, .counter = &counter}); }

long Kernel::poll(pollfd* watched, size_t count, const timespec* timeout) {
  const Nanoseconds deadline = scheduler.now() + (timeout != nullptr ? to_nanoseconds(*timeout) : kForever);
  for (;; scheduler.wait(&processes_, deadline - scheduler.now())) {
    long ready = 0;
    for (size_t index = 0; index < count; ++index) {
      const OpenFile* opened = file(watched[index].fd);
      const bool readable = opened != nullptr && opened->counter != nullptr && *opened->counter != opened->offset;
      watched[index].revents = readable ? POLLIN : 0;
      ready += readable ? 1 : 0;
    }
    if (ready > 0 || scheduler.now() >= deadline) return ready;
  }
}

long Kernel::map(size_t size, int flags, int fd, size_t offset) {
  if ((flags & MAP_ANONYMOUS) == 0)
    return inode_of(fd) != nullptr ? sys::word(inode_of(fd)->contents.map() + offset) : -EBADF;
  std::vector<char> memory(size);
  const long address = sys::word(memory.data());
  anonymous_memory_[address] = std::move(memory);
  return address;
}

// Has only /proc/PID/fd, which is enough to find who holds a file.
void Kernel::rebuild_proc() {
  const auto add = [&](Inode& directory, const std::string& name, mode_t mode) -> Inode& {
    Inode& added = make_inode(Device::root, mode);
    added.links = 1;
    return *(directory.names[name].inode = &added);
  };
  Inode& proc = add(*root_, "proc", S_IFDIR | 0555);
  for (const Process& each : processes_) {
    if (!each.alive || (each.actor != Actor::job && each.actor != Actor::mover)) continue;
    Inode& descriptors = add(add(proc, std::to_string(each.id), S_IFDIR | 0555), "fd", S_IFDIR | 0500);
    for (const auto& [fd, opened] : each.files) {
      if (opened.inode == nullptr || opened.inode->device == Device::plain) continue;
      const mode_t access = (opened.flags & O_ACCMODE) == O_RDONLY ? 0500 : 0300;
      add(descriptors, std::to_string(fd), S_IFLNK | access).leads_to = opened.inode;
    }
  }
  proc_is_stale_ = false;
}

}  // namespace sea::simulation
