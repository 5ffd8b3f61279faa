#include "history/history_client.h"

#include <cstring>
#include <set>
#include <sstream>

#include "history/learned_policy.h"
#include "launch/settings.h"
#include "run/summary/used_ranges.h"
#include "support/deadline.h"
#include "support/files.h"
#include "support/log.h"

namespace sea::history {
namespace {

constexpr Nanoseconds kReadTimeout = 3 * kSecond;
constexpr Nanoseconds kWriteTimeout = 5 * kSecond;
constexpr const char* kWayOut = "; set XDG_STATE_HOME to another directory, or SEA_HISTORY=off";

std::string stored(const std::string& path, size_t most_bytes) {
  try {
    return read_source(path, most_bytes, "", "");
  } catch (const Refusal&) {
    return {};
  }
}

}  // namespace

predictor::Prediction predict(const predictor::Task& task, const std::vector<Record>& records, predictor::Use use) {
  return predictor::predict(task, runs_of(records), time(nullptr), predictor::nearest_neighbours(), use);
}

// The findings as they are in memory, then the policy, start-up, order and script, then a warning on each line.
std::string HistoryClient::look_up(bool keeps_script) const {
  const IdentifiedJob identified = identify(command_);
  const JobIdentity& job = identified.identity;
  const std::string script = keeps_script ? identified.text : "";
  const Store::Contents contents = store_.read();
  std::string policy = stored(store_.policy_path(job.family), policy::kMaxPolicyBytes);
  if (policy.empty() && std::ranges::count(contents.records, job.family, &Record::family) > 0)
    policy = policy_from_version_1(stored(store_.version_1_policy_path(job.family), policy::kMaxPolicyBytes));
  const std::string startup = stored(store_.startup_path(job.family), kLargestStartup);
  const std::string order = policy.empty() ? "" : stored(store_.order_path(job.family), kLargestOrder);
  const Findings findings{
      job, predict(job.task, contents.records), policy.size(), startup.size(), order.size(), script.size()};
  std::string answer =
      std::string{reinterpret_cast<const char*>(&findings), sizeof findings} + policy + startup + order + script;
  for (const std::string& warning : contents.warnings) answer += warning + '\n';
  return answer;
}

std::optional<HistoryClient> HistoryClient::consult(const std::vector<std::string>& command) {
  std::optional<Store> store = Store::of_user();
  if (!store) return {};
  HistoryClient history_client{std::move(*store), command};
  const bool keeps_script = is_on("keep-scripts");
  const std::optional<std::string> answer =
      run_within(kReadTimeout, [&] { return history_client.look_up(keeps_script); });
  if (!answer) {
    log::warn("the history in " + printable(history_client.store_.directory()) +
              ", or a file that the command names, could not be read in time; this run goes without the history");
    return {};
  }
  std::memcpy(static_cast<void*>(&history_client.findings_), answer->data(), sizeof(Findings));
  size_t taken = sizeof(Findings);
  const auto take = [&](size_t size) { return answer->substr(std::exchange(taken, taken + size), size); };
  const Findings& findings = history_client.findings_;
  history_client.policy_ = take(findings.policy_size);
  history_client.startup_ = decode_startup(take(findings.startup_size));
  history_client.order_ = decode_order(take(findings.order_size));
  history_client.script_ = take(findings.script_size);
  std::istringstream warnings{answer->substr(taken)};
  for (std::string warning; std::getline(warnings, warning); history_client.has_damage_ = true) log::warn(warning);
  return history_client;
}

std::optional<policy::Policy> HistoryClient::learned_policy() const {
  if (policy_.empty()) return {};
  try {
    return parse_learned_policy(policy_, store_.policy_path(findings_.job.family));
  } catch (const Refusal& refusal) {
    log::warn(std::string{"a damaged policy in the history is ignored, and will be learned again: "} + refusal.what());
    return {};
  }
}

void HistoryClient::remember(const run::RunReport& report, const run::Ending& ending, const run::Usage& usage) const {
  const JobIdentity& job = findings_.job;
  const Record record{new_record_id(),
                      job.family,
                      {job.task, time(nullptr), ending.job_status, report.peak_memory, report.footprint,
                       report.peak_gpu_memory, ending.job_time / 1000, findings_.prediction.forecasts},
                      usage.input_files,
                      usage.input_bytes,
                      usage.kept_files,
                      usage.passing_names,
                      job.label,
                      label_of(report.job)};
  const std::optional<std::string> problem = run_within(kWriteTimeout, [&] {
    IoError error = store_.add(record, has_damage_);
    if (!error && !script_.empty()) error = store_.keep_script(job.task.identity, script_);
    std::string learned = !error && ending.exit_status == 0 ? policy_from(usage, command_, report.bases, policy_) : "";
    if (learned.empty() && !policy_.empty() && ending.exit_status == 0 && report.files_prefetched > 0 &&
        report.prefetched_files_used == 0)
      learned = "# The last good run used nothing that the rules before it fetched.\nversion = 1\nlearned = true\n";
    if (!learned.empty() && learned != policy_) error = store_.keep_policy(job.family, learned);
    const auto steps = [](const mover::Startup& startup) { return std::set(startup.begin(), startup.end()); };
    if (!error && ending.exit_status == 0) {
      const mover::Startup startup = run::with_used_ranges(usage.startup);
      if (steps(startup) != steps(startup_)) error = store_.keep_startup(job.family, encode(startup));
    }
    if (!error && !learned.empty()) {
      const mover::InputOrder order = order_of(usage.inputs);
      if (order != order_) error = store_.keep_order(job.family, encode(order));
    }
    return error ? error.message() : "";
  });
  if (problem != "") {
    log::warn("this run may be missing from the history: " +
              problem.value_or(printable(store_.directory()) + " could not be written in time") + kWayOut);
  }
}

}  // namespace sea::history
