#include "trace/collect/preload/guest/member.h"

#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "trace/collect/preload/guest/threads.h"

namespace sea::trace::preload {
namespace {

// A collector that has shown no life for this long is not waited for.
constexpr Nanoseconds kTimeout = kSecond;
// A child that runs this soon after its fork has not waited for a core, to speak of.
constexpr Nanoseconds kPromptStart = kMillisecond;
// The vDSO's pages cost faults that a child on its way to exec would never earn back.
constexpr uint32_t kClockReadsByCall = 32;

enum class Membership : uint8_t { unknown, joining, member, outsider };

constinit std::atomic<Membership> membership{Membership::unknown};
constinit Channel* shared = nullptr;
constinit ProcessState* state = nullptr;
constinit uint32_t last_owner = 0;  // of the state; after a fork, the parent
constinit std::atomic<Nanoseconds> forking_at{0};
constinit std::array<char, 40> channel_name{};

// Once the trace is over, its id may be given to anyone's segment.
Channel* attach(std::string_view name) {
  const uint64_t id = take_number(name);
  if (!starts_with(name, ":")) return nullptr;
  name = after(name, 1);
  shmid_ds segment{};
  if (sys::call(SYS_shmctl, id, IPC_STAT, &segment) != 0 || segment.shm_perm.cuid != sys::call(SYS_geteuid) ||
      (segment.shm_perm.mode & 0777) != 0600 || segment.shm_segsz != sizeof(Channel))
    return nullptr;
  const long address = sys::call(SYS_shmat, id, nullptr, 0);
  if (address < 0) return nullptr;
  auto* found = reinterpret_cast<Channel*>(address);
  if (found->token == take_number(name, 16) && !found->over) return found;
  sys::call(SYS_shmdt, address);
  return nullptr;
}

bool enter(const char* name) {
  if (name == nullptr || std::strlen(name) >= channel_name.size() || (shared = attach(name)) == nullptr) return false;
  std::memcpy(channel_name.data(), name, std::strlen(name));
  const long address = sys::call(SYS_mmap, nullptr, sizeof(ProcessState), PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  // This covers the forks that run no handlers too: _Fork, clone, and the bare system call.
  if (address < 0 || sys::call(SYS_madvise, address, sizeof(ProcessState), MADV_WIPEONFORK) != 0) return false;
  state = reinterpret_cast<ProcessState*>(address);
  state->id = last_owner = sys::process_id();
  state->parent = sys::status(SYS_getppid);
  after_joining();
  return true;
}

// Runs in the constructor, or in a wrapper that another library's constructor calls first.
[[gnu::noinline]] Membership join() {
  if (environ == nullptr) return Membership::unknown;  // libc has not started yet
  Membership before = Membership::unknown;
  if (!membership.compare_exchange_strong(before, Membership::joining)) return before;
  return membership = enter(find_variable(environ, kTraceVariable)) ? Membership::member : Membership::outsider;
}

bool is_member() {
  const Membership known = membership.load(std::memory_order_acquire);  // pairs with the store that ends join()
  return (known == Membership::unknown ? join() : known) == Membership::member;
}

[[gnu::noinline]] void adopt_state() {
  uint32_t nobody = 0;
  if (!state->id.compare_exchange_strong(nobody, sys::process_id())) return;
  state->parent = std::exchange(last_owner, state->id);
  if (shared->over) return;
  const Nanoseconds time = now();
  send({.kind = Message::forked, .time = time, .duration = time > forking_at + kPromptStart ? own_cpu_wait() : 0});
}

uint32_t claim(Places places, uint32_t count, bool may_wait) {
  uint32_t place = places.claim(count);
  const Nanoseconds began = place == kNoRoom ? now() : 0;
  while (place == kNoRoom && may_wait && !shared->over && now() < std::min(began, shared->read_at.load()) + kTimeout) {
    sys::sleep(kMillisecond);
    place = places.claim(count);
  }
  if (place == kNoRoom) ++shared->lost;
  return place;
}

}  // namespace

bool is_tracing() {
  if (!is_member() || shared->over.load(std::memory_order_relaxed)) return false;  // a late message does no harm
  if (state->id.load(std::memory_order_relaxed) == 0) adopt_state();
  return true;
}

void before_fork() {
  ++state->sharings;
  forking_at = now();
}

// A write comes first, or the wiped page would fault twice.
void after_fork() { adopt_state(); }

Channel& channel() { return *shared; }
ProcessState& process_state() { return *state; }
bool owns_state() { return state->id == static_cast<uint32_t>(sys::process_id()); }

Nanoseconds now() {
  // Threads may lose a count, which changes nothing.
  if (const uint32_t reads = state->clock_reads.load(std::memory_order_relaxed); reads < kClockReadsByCall) {
    state->clock_reads.store(reads + 1, std::memory_order_relaxed);
    timespec time{};
    sys::call(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
    return to_nanoseconds(time);
  }
  note_clock_use();
  return sys::now();
}

bool send(Message message, const Texts& texts) {
  message.process = sys::process_id();
  message.parent = message.process == state->id ? state->parent : state->id.load();
  return shared->publish(message, texts, [](uint32_t count) { return claim(shared->blocks(), count, true); });
}

uint32_t claim_slot() { return claim(shared->slots(), 1, shared->files_held < kCapacity - kCapacity / 8); }

long with_trace_variables(char* const* environment, FunctionRef<long(char* const*)> use) {
  const std::string_view name = channel_name.data();
  const char* given = find_variable(environment, kTraceVariable);
  if (given != nullptr && given[0] != '\0' && name != given) return use(environment);
  return with_variables(kVariables, name, own_library(), environment, use);
}

}  // namespace sea::trace::preload

// Stays true once the trace is over, since a walk that our fts_open began must be ended by our fts_close.
bool sea::preload::in_run() { return trace::preload::is_member(); }
