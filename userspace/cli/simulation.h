// The options, inputs and output that `sea policy simulate` and `tune` share.
#pragma once

#include <ostream>

#include "cli/command.h"
#include "policies/simulator/simulator.h"
#include "trace/report/json_writer.h"

namespace sea::cli {

struct SimulationOptions {
  explicit SimulationOptions(Command& command);

  const std::string& policy;
  const Words& tiers;
  const std::string& latency;
  const std::string& bandwidth;
  const std::string& measure;
  const bool& json;
  const Words& operands;
  const Words& job;
};

class Simulation {
 public:
  struct Column {
    const char* heading;
    const simulator::Outcome& outcome;
  };

  // Reads the policy and the trace, and measures the base if it is asked to. Throws Refusal.
  Simulation(const SimulationOptions& options, const std::string& subcommand);

  // The conditions, and a table of the outcomes.
  void write_table(std::ostream& out, const std::vector<Column>& columns) const;
  // Both write members of an object.
  void write_conditions(trace::JsonWriter& json) const;
  void write_outcome(trace::JsonWriter& json, const char* key, const simulator::Outcome& outcome) const;

  std::string policy_name;
  policy::Policy policy;
  simulator::Workload workload;
  std::vector<RuleWord> rules;
  simulator::Settings settings;
  simulator::BaseSpeed speed;

 private:
  Words tier_names_;
  const char* speed_source_ = "given";
};

// "2.5 times as fast", "about as fast", "1.2 times as slow"
std::string comparison(Nanoseconds time, Nanoseconds reference);

}  // namespace sea::cli
