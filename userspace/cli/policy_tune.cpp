#include "cli/commands.h"
#include "cli/output.h"
#include "cli/policy_inputs.h"
#include "cli/simulation.h"
#include "policies/rules/editing.h"
#include "policies/simulator/tuning.h"
#include "support/error.h"
#include "support/units.h"

namespace sea::cli {
namespace {

struct Change {
  const char* key;
  std::string from;
  std::string to;
};

std::vector<Change> apply(const simulator::Tuning& tuning, policy::Policy& policy) {
  const simulator::Settings& before = tuning.before.settings;
  const simulator::Settings& after = tuning.after.settings;
  std::vector<Change> changes;
  if (after.flush.delay != before.flush.delay || after.flush.delay_is_given != before.flush.delay_is_given) {
    policy = policy::with_delay(policy, after.flush.delay);
    const std::string from = policy::written_duration(before.flush.delay);
    const std::string to = policy::written_duration(after.flush.delay);
    changes.push_back({"flush.delay", from == to ? from + ", less for large files" : from, to});
  }
  if (after.prefetch_budget != before.prefetch_budget) {
    policy = policy::with_prefetch_budget(policy, after.prefetch_budget);
    changes.push_back({"prefetch.budget",
                       before.prefetch_budget > 0 ? policy::written_size(before.prefetch_budget) : "half of the tiers",
                       policy::written_size(after.prefetch_budget)});
  }
  if (after.guesses != before.guesses) {
    policy = policy::with_automatic_prefetch(policy, after.guesses);
    changes.push_back({"prefetch.automatic", before.guesses ? "true" : "false", after.guesses ? "true" : "false"});
  }
  return changes;
}

struct Result {
  const Simulation& simulation;
  simulator::Outcome without_sea;
  simulator::Tuning tuning;
  std::vector<Change> changes;
};

void write_text(std::ostream& out, const Result& result, const std::string& output) {
  const simulator::Outcome& before = result.tuning.before.outcome;
  const simulator::Outcome& after = result.tuning.after.outcome;
  result.simulation.write_table(out, {{"Without Sea", result.without_sea}, {"Before", before}, {"Tuned", after}});
  for (const Change& change : result.changes) out << change.key << ": " << change.from << " -> " << change.to << '\n';
  out << "Tried " << counted(result.tuning.trials, "setting") << ". ";
  if (result.changes.empty()) {
    out << "None is clearly faster, so " << printable(output) << " has the policy as it was.\n";
    return;
  }
  const double share = static_cast<double>(before.time - after.time) / static_cast<double>(before.time);
  out << "The best saves " << format_duration(before.time - after.time) << " (" << static_cast<int>(100 * share)
      << "%), and is in " << printable(output) << ".\n";
}

void write_json(trace::JsonWriter& json, const Result& result) {
  result.simulation.write_conditions(json);
  result.simulation.write_outcome(json, "without_sea", result.without_sea);
  result.simulation.write_outcome(json, "before", result.tuning.before.outcome);
  result.simulation.write_outcome(json, "after", result.tuning.after.outcome);
  json.key("trials").number(result.tuning.trials).key("changes").open('[');
  for (const Change& change : result.changes)
    json.open('{').key("key").text(change.key).key("from").text(change.from).key("to").text(change.to).close('}');
  json.close(']');
}

int tune(const SimulationOptions& options, const std::string& output) {
  if (output.empty() || output == "-")
    throw Refusal{"name a file for the tuned policy; write: sea policy tune TRACE [--policy FILE] [OPTIONS] -o FILE"};
  const Simulation simulation{options, "tune"};
  const simulator::Simulator simulator{simulation.workload, simulation.rules, simulation.speed};
  Result result{simulation, simulator.without_sea(), simulator::tune(simulator, simulation.settings)};
  policy::Policy tuned = simulation.policy;
  result.changes = apply(result.tuning, tuned);
  write_output(output, {options.operands[0], simulation.policy_name}, [&](std::ostream& out) { out << tuned.text; });
  if (options.json) {
    print_json([&](trace::JsonWriter& json) { write_json(json, result); });
  } else {
    write_output({}, {}, [&](std::ostream& out) { write_text(out, result, output); });
  }
  return 0;
}

}  // namespace

void add_policy_tune(Command& policy) {
  Command& command = policy.subcommand("tune", "Find the fastest flush delay and prefetch settings for a traced job");
  const SimulationOptions options{command};
  const std::string& output = command.value("-o,--output", "FILE", "Write the tuned policy here");
  command.footer(
      "Example:\n  sea policy tune job.trace --policy policy.toml --tier 8G --measure /scratch/study -o tuned.toml\n");
  command.does([options, &output] { return tune(options, output); });
}

}  // namespace sea::cli
