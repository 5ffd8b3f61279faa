// The policies and traces that commands read, and how `sea policy` prints JSON.
#pragma once

#include "cli/command.h"
#include "policies/rules/policy.h"
#include "policies/simulator/workload.h"
#include "trace/report/json_writer.h"

namespace sea::cli {

inline constexpr const char* kPolicyHelp = "The policy, as for `sea run`";
inline constexpr const char* kJsonHelp = "Everything, as JSON on standard output";

// `name` is what followed --policy: a file or, if there is none of that name, a preset. Throws Refusal.
policy::Policy find_policy(const std::string& name);
// The same, and shows the policy's warnings. With no name, it is the policy of a run that has none.
policy::Policy load_policy(const std::string& name);
// Shows which learned rules are left out. Throws Refusal where `sea run` would.
std::vector<RuleWord> compile_policy(const policy::Policy& policy, const policy::Variables& variables);

// Shows what the trace lacks. Throws Refusal.
simulator::Workload load_workload(const std::string& trace);
// The trace's variables over the environment's, and its command unless the user gives one.
policy::Variables variables_of(const simulator::Workload& workload, const Words& command);

// Prints one object, whose members `write` gives.
void print_json(FunctionRef<void(trace::JsonWriter&)> write);

}  // namespace sea::cli
