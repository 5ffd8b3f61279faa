#include "cli/commands.h"
#include "cli/output.h"
#include "cli/policy_inputs.h"
#include "cli/simulation.h"

namespace sea::cli {
namespace {

int simulate(const SimulationOptions& options) {
  const Simulation simulation{options, "simulate"};
  const simulator::Simulator simulator{simulation.workload, simulation.rules, simulation.speed};
  const simulator::Outcome without = simulator.without_sea();
  const simulator::Outcome with = simulator.with_sea(simulation.settings);
  if (options.json) {
    print_json([&](trace::JsonWriter& json) {
      simulation.write_conditions(json);
      simulation.write_outcome(json, "without_sea", without);
      simulation.write_outcome(json, "with_sea", with);
    });
  } else {
    write_output({}, {}, [&](std::ostream& out) {
      simulation.write_table(out, {{"Without Sea", without}, {"With Sea", with}});
      out << "With Sea the job would be " << comparison(with.time, without.time) << ".\n";
    });
  }
  return 0;
}

}  // namespace

void add_policy_simulate(Command& policy) {
  Command& command = policy.subcommand("simulate", "Replay a trace with and without Sea, and estimate its time");
  const SimulationOptions options{command};
  command.footer("Example:\n  sea policy simulate job.trace --policy policy.toml --tier 8G --measure /scratch/study\n");
  command.does([options] { return simulate(options); });
}

}  // namespace sea::cli
