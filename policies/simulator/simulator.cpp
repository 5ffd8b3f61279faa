#include "policies/simulator/simulator.h"

#include <algorithm>
#include <unordered_map>

#include "policies/simulator/view_model.h"

namespace sea::simulator {
namespace {

// Takes each process through its steps.
class Replay {
 public:
  using Perform = FunctionRef<Task<>(const JobCall&)>;

  Replay(Clock& clock, const Workload& workload, Perform perform)
      : clock_{clock}, workload_{workload}, perform_{perform}, processes_{clock}, is_done_(workload.steps.size()) {}

  Task<> run() {
    for (const Process& process : workload_.processes) processes_.spawn(run(process));
    co_await processes_.finished();
    co_return {};
  }

 private:
  Task<> run(const Process& process) {
    for (const uint32_t index : process.steps) {
      const JobCall& step = workload_.steps[index];
      co_await clock_.compute(step.computes_meanwhile, process.parallelism);
      for (uint32_t wait = 0; wait < step.wait_count; ++wait) {
        const uint32_t awaited = workload_.waits[step.first_wait + wait];
        if (!is_done_[awaited]) co_await waiting_[awaited].wait();
      }
      co_await clock_.compute(step.computes, process.parallelism);
      co_await clock_.sleep(step.sleeps);
      co_await perform_(step);
      is_done_[index] = true;
      if (auto waiters = waiting_.extract(index)) waiters.mapped().wake_all(clock_);
    }
    co_return {};
  }

  Clock& clock_;
  const Workload& workload_;
  Perform perform_;
  Group processes_;
  std::vector<bool> is_done_;
  std::unordered_map<uint32_t, WaitList> waiting_;
};

Task<> perform_directly(BaseModel& base, const JobCall& step) {
  if (step.entry != kNone && step.kind != JobCall::mark) co_await base.perform(step);
  co_return {};
}

Task<> run_under_sea(RunModel& run, ViewModel& view, Replay& replay) {
  co_await view.start();
  co_await replay.run();
  run.outcome.job_time = run.clock.now();
  co_await view.finish();
  co_return {};
}

uint32_t cores_of(const Workload& workload) {
  return workload.beginning.cores > 0 ? workload.beginning.cores : UINT32_MAX;
}

}  // namespace

Settings Settings::of(const policy::Policy& policy, std::vector<int64_t> tiers) {
  return {std::move(tiers), policy.flush,  policy.prefetch.budget, policy.prefetches_automatically(),
          policy.limits,    policy.learned};
}

Simulator::Simulator(const Workload& workload, std::span<const RuleWord> rules, BaseSpeed speed)
    : workload_{workload}, speed_{speed} {
  plan_.decisions.reserve(workload.paths.size());
  for (const Path& path : workload.paths)
    plan_.decisions.push_back(path.directory == kNone ? Decision{} : decision_for(rules, path.text));

  std::span<const RuleWord> program = rules;
  for (rule_program::CompiledRule rule{}; rule_program::take_rule(program, rule);) {
    if (!rule.ranges.empty()) plan_.ranges[rule.header.rule].assign(rule.ranges.begin(), rule.ranges.end());
  }

  std::vector<uint32_t> existing;
  for (uint32_t entry = 0; entry < workload.entries.size(); ++entry) {
    if (workload.entries[entry].existed) existing.push_back(entry);
  }
  const auto path_of = [&](uint32_t entry) -> const Path& {
    return workload.paths[workload.entries[entry].first_path];
  };
  const auto decision_of = [&](uint32_t entry) { return plan_.decisions[workload.entries[entry].first_path]; };
  std::ranges::stable_sort(existing, {}, [&](uint32_t entry) -> const std::string& { return path_of(entry).text; });
  plan_.contents.resize(workload.entries.size());
  for (const uint32_t entry : existing) {
    if (path_of(entry).directory == kNone) continue;
    plan_.contents[path_of(entry).directory].push_back(entry);
    if (workload.entries[entry].type == Entry::file && decision_of(entry).prefetch) plan_.prefetched.push_back(entry);
  }
  std::ranges::stable_sort(plan_.prefetched, {}, [&](uint32_t entry) { return decision_of(entry).prefetch_rule; });
}

Outcome Simulator::without_sea() const {
  Outcome outcome;
  Clock clock{cores_of(workload_)};
  BaseModel base{clock, workload_, plan_, speed_, outcome};
  const auto perform = [&](const JobCall& step) { return perform_directly(base, step); };
  Replay replay{clock, workload_, perform};
  clock.run(replay.run());
  outcome.time = outcome.job_time = clock.now();
  return outcome;
}

Outcome Simulator::with_sea(const Settings& settings) const {
  Outcome outcome;
  Clock clock{cores_of(workload_)};
  BaseModel base{clock, workload_, plan_, speed_, outcome};
  base.limiter().set_caps({settings.limits.bandwidth, settings.limits.requests});
  RunModel run{clock, base, workload_, plan_, settings, outcome};
  ViewModel view{run};
  const auto perform = [&](const JobCall& step) { return view.perform(step); };
  Replay replay{clock, workload_, perform};
  clock.run(run_under_sea(run, view, replay));
  outcome.time = clock.now();
  return outcome;
}

}  // namespace sea::simulator
