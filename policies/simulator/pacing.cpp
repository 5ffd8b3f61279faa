#include "policies/simulator/pacing.h"

#include <algorithm>
#include <cmath>

namespace sea::simulator {
namespace {

// A process that is silent for this long while a relative works is taken to be waiting for it.
constexpr Nanoseconds kSilence = 20 * kMillisecond;
// Ending a process and waking its parent, which the child's processor time already counts.
constexpr Nanoseconds kWakingUp = 2 * kMillisecond;
// No local file system takes this long over a typical open, and no remote one takes less.
constexpr Nanoseconds kRemoteOpen = 150'000;
// Bounds the time that is blamed on transfers which the trace could not time: 25 MB/s.
constexpr double kSlowestByte = 40;
// Of a call to a remote base, about this much is the processor's work: a fixed part, and a copy at 1 GB/s.
constexpr Nanoseconds kWorkInCall = 20'000;
// The processor time of sending one request and being woken by its answer, from a loop of failed lookups.
constexpr double kWorkInRequest = 20'000;
constexpr double kRequestsInOpen = 3;
constexpr double kMostRequestsInCall = 5;

double real(Nanoseconds time) { return static_cast<double>(time); }
bool opens(const JobCall& step) { return step.kind == JobCall::open || step.kind == JobCall::create; }

// How long the traced base took over an open, if it was remote, or else zero.
Nanoseconds remote_open_time(const Workload& workload) {
  std::vector<Nanoseconds> times;
  for (const JobCall& step : workload.steps) {
    if (opens(step)) times.push_back(step.traced_for);
  }
  if (times.empty()) return 0;
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::ranges::nth_element(times, middle);
  return *middle >= kRemoteOpen ? *middle : 0;
}

bool changes_entry(const JobCall& step) {
  return step.kind == JobCall::create || step.kind == JobCall::close || step.kind == JobCall::rename ||
         step.kind == JobCall::make_directory || step.kind == JobCall::make_link || step.kind == JobCall::remove;
}

// A trace has no waits in it. They are inferred from what happened in each silence of a process.
class WaitFinder {
 public:
  explicit WaitFinder(Workload& workload)
      : workload_{workload},
        active_children_(workload.processes.size()),
        is_listed_(workload.processes.size()),
        last_steps_(workload.processes.size()),
        last_changes_(workload.entries.size(), kNone) {
    for (uint32_t index = 0; index < workload.steps.size(); ++index) last_steps_[workload.steps[index].process] = index;
  }

  // Returns, for each step, when the last of the relatives that it waited for let it go on.
  std::vector<Nanoseconds> find() {
    std::vector<Nanoseconds> released(workload_.steps.size());
    for (uint32_t index = 0; index < workload_.steps.size(); ++index) {
      JobCall& step = workload_.steps[index];
      Process& process = workload_.processes[step.process];
      step.first_wait = static_cast<uint32_t>(workload_.waits.size());
      wait_for_relatives(step, process);
      for (size_t wait = step.first_wait; wait < workload_.waits.size(); ++wait)
        released[index] = std::max(released[index], workload_.steps[workload_.waits[wait]].traced_until);
      wait_for_file(step, index);
      step.wait_count = static_cast<uint32_t>(workload_.waits.size()) - step.first_wait;
      process.steps.push_back(index);
      if (process.parent != kNone && !is_listed_[step.process])
        active_children_[process.parent].push_back(step.process);
      is_listed_[step.process] = true;
    }
    return released;
  }

 private:
  [[nodiscard]] uint32_t latest_step_of(uint32_t process) const {
    return process == kNone || workload_.processes[process].steps.empty() ? kNone
                                                                          : workload_.processes[process].steps.back();
  }

  void wait_for_relatives(const JobCall& step, const Process& process) {
    if (process.steps.empty()) {
      if (const uint32_t fork = latest_step_of(process.parent); fork != kNone) workload_.waits.push_back(fork);
      return;
    }
    const uint32_t previous = process.steps.back();
    const bool was_silent = step.traced_at - workload_.steps[previous].traced_until >= kSilence;
    const auto consider = [&](uint32_t relative) {
      const uint32_t latest = latest_step_of(relative);
      if (latest == kNone || latest < previous) return;
      const bool only_started = workload_.processes[relative].steps.size() == 1;
      if (latest == last_steps_[relative] || (was_silent && !only_started)) workload_.waits.push_back(latest);
    };
    for (const uint32_t child : std::exchange(active_children_[step.process], {})) {
      is_listed_[child] = false;
      consider(child);
    }
    consider(process.feeder);
  }

  void wait_for_file(const JobCall& step, uint32_t index) {
    if (step.entry == kNone) return;
    uint32_t& change = last_changes_[step.entry];
    if (change != kNone && workload_.steps[change].process != step.process) workload_.waits.push_back(change);
    if (changes_entry(step)) change = index;
  }

  Workload& workload_;
  std::vector<std::vector<uint32_t>> active_children_;  // since each process's latest step
  std::vector<bool> is_listed_;
  std::vector<uint32_t> last_steps_;    // by process
  std::vector<uint32_t> last_changes_;  // by entry
};

struct Stretches {
  double own = 0;
  double waiting = 0;
  double requests = 0;   // that it waited for, roughly
  double explained = 0;  // the most of `own` that was neither computing nor sleeping
};

// Leaves in each step the traced time before it: `computes_meanwhile` while it waited, and `computes` after that.
Stretches measure(Workload& workload, const Process& process, const std::vector<Nanoseconds>& released,
                  Nanoseconds remote_open) {
  Stretches total;
  if (remote_open > 0) total.explained = real(process.untimed_bytes) * kSlowestByte;
  Nanoseconds now = workload.steps[process.steps.front()].traced_at;
  Nanoseconds in_calls = 0;  // still to be taken out of the time that follows
  Nanoseconds calls_end = 0;
  for (const uint32_t index : process.steps) {
    JobCall& step = workload.steps[index];
    const Nanoseconds taken = std::min(in_calls, step.traced_at - now);
    const Nanoseconds resumed = std::clamp(released[index], now + taken, step.traced_at);
    step.computes_meanwhile = resumed - now - taken;
    step.computes = step.traced_at - resumed;
    if (step.computes_meanwhile > 0) total.explained += real(std::min(step.computes, kWakingUp));
    if (opens(step)) total.explained += real(remote_open);  // the fstat that usually follows

    now = step.traced_at;
    calls_end = std::max(calls_end, step.traced_until);
    // Calls of several threads overlap.
    const Nanoseconds earlier = std::min(in_calls - taken, std::max<Nanoseconds>(calls_end - now, 0));
    in_calls = std::min(earlier + step.traced_for, std::max<Nanoseconds>(calls_end - now, 0));
    const Nanoseconds added = in_calls - earlier;
    step.computes += remote_open > 0 ? std::min(added, kWorkInCall + step.bytes) : added;
    if (remote_open > 0 && step.traced_for >= kRemoteOpen)
      total.requests += std::clamp(real(step.traced_for) / real(remote_open) * kRequestsInOpen, 1.0,
                                   kMostRequestsInCall * std::max(step.calls, 1U));
    total.own += real(step.computes);
    total.waiting += real(step.computes_meanwhile);
  }
  return total;
}

// The replay has its own queue for the cores, so time spent waiting for one is left out here.
void share_out(Workload& workload, Process& process, const Stretches& total) {
  const double runnable = real(process.cpu_time) + real(process.cpu_wait);
  process.parallelism = std::clamp(runnable / std::max(total.own, 1.0), 1.0, static_cast<double>(process.threads));
  const double for_base = std::min(total.requests * kWorkInRequest, real(process.cpu_time) / 2);
  const double computing = (real(process.cpu_time) - for_base) / process.parallelism;
  const double meanwhile = std::clamp(computing - total.own, 0.0, total.waiting);
  const double sleeping = std::max(total.own - total.explained - runnable / process.parallelism, 0.0);
  const auto share = [](double amount, Nanoseconds part, double whole) {
    return whole > 0 ? std::llround(amount * real(part) / whole) : 0;
  };
  for (const uint32_t index : process.steps) {
    JobCall& step = workload.steps[index];
    step.computes_meanwhile = share(meanwhile, step.computes_meanwhile, total.waiting);
    step.sleeps = share(sleeping, step.computes, total.own);
    step.computes = share(computing - meanwhile, step.computes, total.own);
  }
}

}  // namespace

void set_pace(Workload& workload) {
  for (JobCall& step : workload.steps) step.traced_until = std::max(step.traced_until, step.traced_at);
  const std::vector<Nanoseconds> released = WaitFinder{workload}.find();
  const Nanoseconds remote_open = remote_open_time(workload);
  for (Process& process : workload.processes)
    share_out(workload, process, measure(workload, process, released, remote_open));
}

}  // namespace sea::simulator
