#include "cli/simulation.h"

#include <iomanip>
#include <sstream>

#include "cli/base_survey.h"
#include "cli/policy_inputs.h"
#include "policies/rules/parse_error.h"
#include "run/tiers/places.h"
#include "run/tiers/speed_probe.h"
#include "support/error.h"
#include "support/log.h"
#include "support/units.h"
#include "table/header.h"

namespace sea::cli {
namespace {

using simulator::Outcome;

constexpr simulator::BaseSpeed kAssumedSpeed{2 * kMillisecond, 100 << 20};
constexpr int64_t kLargestTier = int64_t{1} << 56;

std::string decimal(double value, int places) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(places) << value;
  return text.str();
}

Nanoseconds latency_from(const std::string& text) {
  // A latency is often less than a policy's smallest unit.
  std::string in_milliseconds = policy::lower_case(text);
  Nanoseconds divisor = 1;
  for (const std::string_view unit : {"us", "\u00b5s", "\u03bcs"}) {
    if (!in_milliseconds.ends_with(unit)) continue;
    in_milliseconds.replace(in_milliseconds.size() - unit.size(), unit.size(), "ms");
    divisor = 1000;
  }
  const std::optional<Nanoseconds> latency = parse_duration(in_milliseconds);
  if (latency && *latency / divisor < 60 * kSecond) return *latency / divisor;
  throw Refusal{"--latency " + shell_word(text) + " is not a time under a minute; write it as in 2ms or 300us"};
}

int64_t bandwidth_from(const std::string& text) {
  const std::string_view amount = std::string_view{text}.substr(0, text.size() - (text.ends_with("/s") ? 2 : 0));
  // "Gb/s" is how networks are rated, in bits.
  const bool could_be_bits = amount.size() < text.size() && amount.ends_with('b');
  const uint64_t bandwidth = could_be_bits ? 0 : parse_size(amount).value_or(0);
  if (bandwidth >= 1024) return static_cast<int64_t>(bandwidth);
  throw Refusal{"--bandwidth " + shell_word(text) + " is not 1K or more bytes a second; write it as in 100M or 1.5G"};
}

simulator::BaseSpeed measured_speed(const std::string& directory) {
  const run::MeasuredSpeed measured = run::measure_speed(directory);
  const Nanoseconds on_link = std::max({measured.writing - measured.syncing, measured.writing / 2, Nanoseconds{1}});
  return {measured.create_and_remove / simulator::requests_to_create_and_remove(),
          std::max<int64_t>(measured.bytes_written * kSecond / on_link, 1)};
}

std::pair<std::string, int64_t> tier_from(const std::string& text, size_t place) {
  const size_t colon = text.rfind(':');
  const uint64_t size = parse_size(text.substr(colon + 1)).value_or(0);
  if (size == 0)
    throw Refusal{"--tier " + shell_word(text) + " has no size above zero; write it as in 8G or /dev/shm:8G"};
  return {colon == std::string::npos || colon == 0 ? "tier " + std::to_string(place + 1) : text.substr(0, colon),
          std::min(static_cast<int64_t>(size), kLargestTier)};
}

}  // namespace

SimulationOptions::SimulationOptions(Command& command)
    : policy{command.value("--policy", "FILE", kPolicyHelp)},
      tiers{command.repeated("--tier", "[NAME:]SIZE", "A tier's budget, fastest first (default: this node's tiers)")},
      latency{command.value("--latency", "TIME", "Of one request to the base (default: 2ms)")},
      bandwidth{command.value("--bandwidth", "SIZE", "Bytes a second to and from the base (default: 100M)")},
      measure{command.value("--measure", "DIR", "Measure those two, on temporary files in this directory")},
      json{command.flag("--json", kJsonHelp)},
      operands{command.operands("TRACE [POLICY] [-- COMMAND...]")},
      job{command.job_after_operands()} {}

Simulation::Simulation(const SimulationOptions& options, const std::string& subcommand) : speed{kAssumedSpeed} {
  const Words& operands = options.operands;
  if (operands.empty() || operands.size() > (options.policy.empty() ? 2 : 1))
    throw Refusal{"name one trace; write: sea policy " + subcommand + " TRACE [--policy FILE] [OPTIONS]"};
  if (!options.measure.empty() && !(options.latency.empty() && options.bandwidth.empty()))
    throw Refusal{"--measure finds the latency and the bandwidth; give either it or them"};
  if (options.tiers.size() > view::kMaxTiers)
    throw Refusal{"a run has at most " + counted(view::kMaxTiers, "tier") + "; give --tier fewer times"};
  if (!options.latency.empty()) speed.latency = latency_from(options.latency);
  if (!options.bandwidth.empty()) speed.bandwidth = bandwidth_from(options.bandwidth);
  if (options.latency.empty() || options.bandwidth.empty()) speed_source_ = "assumed";
  std::vector<int64_t> budgets;
  for (const std::string& text : options.tiers) {
    auto [name, budget] = tier_from(text, budgets.size());
    tier_names_.push_back(std::move(name));
    budgets.push_back(budget);
  }
  for (const run::TierChoice& tier :
       options.tiers.empty() ? run::choose_tiers({}, {}) : std::vector<run::TierChoice>{}) {
    tier_names_.push_back(tier.path);
    budgets.push_back(std::min(tier.budget, kLargestTier));
  }
  if (budgets.empty()) throw Refusal{"this node has no directory that can be a tier; give a size, as in --tier 8G"};

  workload = load_workload(operands[0]);
  policy_name = operands.size() > 1 ? operands[1] : options.policy;
  policy = load_policy(policy_name);
  rules = compile_policy(policy, variables_of(workload, options.job));
  settings = simulator::Settings::of(policy, std::move(budgets));
  if (!survey_bases(workload, rules)) {
    log::warn(workload.warnings.emplace_back(
        "not all of the traced job's input directories could be listed here, so the time may leave out files that "
        "would be prefetched in vain; simulate where the inputs are"));
  }
  if (options.measure.empty()) return;
  speed = measured_speed(options.measure);
  speed_source_ = "measured";
}

void Simulation::write_table(std::ostream& out, const std::vector<Column>& columns) const {
  constexpr int kColumnWidth = 14;
  std::vector<std::pair<std::string, std::function<std::string(const Outcome&)>>> rows{
      {"Time", [](const Outcome& each) { return format_duration(each.time); }},
      {"  of which the final flush", [](const Outcome& each) { return format_duration(each.time - each.job_time); }},
      {"Round trips to the base", [](const Outcome& each) { return with_commas(each.round_trips); }},
      {"Read from the base", [](const Outcome& each) { return format_size(each.bytes_read); }},
      {"  prefetched", [](const Outcome& each) { return format_size(each.bytes_prefetched); }},
      {"  prefetched in vain", [](const Outcome& each) { return format_size(each.bytes_prefetched_in_vain); }},
      {"Written to the base", [](const Outcome& each) { return format_size(each.bytes_written); }},
      {"  for lack of room", [](const Outcome& each) { return format_size(each.bytes_spilled); }},
      {"Files saved by packing", [](const Outcome& each) { return with_commas(each.files_saved); }},
      {"Saved by float16, ranges", [](const Outcome& each) { return format_size(each.bytes_saved); }}};
  for (size_t tier = 0; tier < tier_names_.size(); ++tier) {
    rows.emplace_back("Peak in " + printable(tier_names_[tier]) + " (" + format_size(settings.tiers[tier]) + ")",
                      [tier](const Outcome& each) { return each.peaks.empty() ? "-" : format_size(each.peaks[tier]); });
  }
  int width = 0;
  for (const auto& row : rows) width = std::max(width, static_cast<int>(row.first.size()));

  out << "Base: " << decimal(static_cast<double>(speed.latency) / kMillisecond, 2) << " ms a request, "
      << format_size(speed.bandwidth) << "/s (" << speed_source_ << ")\n\n"
      << std::setw(width) << "";
  for (const Column& column : columns) out << std::setw(kColumnWidth) << column.heading;
  for (const auto& [label, cell] : rows) {
    out << '\n' << std::left << std::setw(width) << label << std::right;
    for (const Column& column : columns) out << std::setw(kColumnWidth) << cell(column.outcome);
  }
  out << "\n\n";
}

void Simulation::write_conditions(trace::JsonWriter& json) const {
  json.key("version").number(1).key("traced_seconds").seconds(workload.traced_time);
  json.key("base").open('{').key("latency_seconds").seconds(speed.latency);
  json.key("bytes_per_second").number(speed.bandwidth).key("source").text(speed_source_).close('}');
  json.key("warnings").open('[');
  for (const std::string& warning : workload.warnings) json.text(warning);
  json.close(']');
}

void Simulation::write_outcome(trace::JsonWriter& json, const char* key, const Outcome& outcome) const {
  json.key(key).open('{').key("seconds").seconds(outcome.time);
  json.key("final_flush_seconds").seconds(outcome.time - outcome.job_time);
  json.key("round_trips").number(outcome.round_trips);
  json.key("bytes_read").number(outcome.bytes_read).key("bytes_written").number(outcome.bytes_written);
  json.key("bytes_prefetched").number(outcome.bytes_prefetched);
  json.key("bytes_prefetched_in_vain").number(outcome.bytes_prefetched_in_vain);
  json.key("files_saved").number(outcome.files_saved).key("bytes_saved").number(outcome.bytes_saved);
  json.key("bytes_spilled").number(outcome.bytes_spilled).key("tiers").open('[');
  for (size_t tier = 0; tier < outcome.peaks.size(); ++tier) {
    json.open('{').key("name").bytes(tier_names_[tier]).key("budget_bytes").number(settings.tiers[tier]);
    json.key("peak_bytes").number(outcome.peaks[tier]).close('}');
  }
  json.close(']').close('}');
}

std::string comparison(Nanoseconds time, Nanoseconds reference) {
  constexpr double kNoticeable = 1.05;
  constexpr Nanoseconds kNegligible = 50 * kMillisecond;
  const auto [shorter, longer] = std::minmax(time, reference);
  const double ratio = static_cast<double>(longer) / static_cast<double>(std::max(shorter, kMillisecond));
  if (ratio < kNoticeable || longer - shorter < kNegligible) return "about as fast";
  return decimal(ratio, 1) + (time < reference ? " times as fast" : " times as slow");
}

}  // namespace sea::cli
