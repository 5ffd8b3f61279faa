#include "cli/policy_inputs.h"

#include "cli/output.h"
#include "policies/rules/loading.h"
#include "support/error.h"
#include "support/log.h"
#include "trace/format/trace_file.h"

namespace sea::cli {

policy::Policy load_policy(const std::string& name) {
  policy::Policy loaded = name.empty() ? policy::parse("version = 1\n", "the default policy") : policy::load(name);
  for (const std::string& warning : loaded.warnings) log::warn(warning);
  return loaded;
}

std::vector<RuleWord> compile_policy(const policy::Policy& policy, const policy::Variables& variables) {
  std::vector<std::string> left_out;
  try {
    std::vector<RuleWord> rules = policy::compile(policy, variables, &left_out);
    for (const std::string& reason : left_out) log::warn(reason + ". This learned rule is left out.");
    return rules;
  } catch (const Refusal& refusal) {
    throw Refusal{std::string{refusal.what()} + ". Here, set variables as for `sea run`, and put the job after --"};
  }
}

simulator::Workload load_workload(const std::string& trace) {
  std::string damage;
  simulator::Workload workload =
      simulator::make_workload([&](trace::Sink sink) { damage = trace::read_trace(trace, sink); });
  for (std::string& warning : workload.warnings) warning.insert(0, printable(trace) + ": ");
  if (!damage.empty()) workload.warnings.push_back(damage);
  for (const std::string& warning : workload.warnings) log::warn(warning);
  return workload;
}

policy::Variables variables_of(const simulator::Workload& workload, const Words& command) {
  std::map<std::string, std::string> environment = policy::own_environment();
  for (const trace::Variable& variable : workload.variables) environment[variable.name] = variable.value;
  return policy::variables_for(command.empty() ? workload.beginning.command : command, std::move(environment));
}

void print_json(FunctionRef<void(trace::JsonWriter&)> write) {
  write_output({}, {}, [&](std::ostream& out) {
    {
      trace::JsonWriter json{out};
      write(json.open('{'));
      json.close('}');
    }
    out << '\n';
  });
}

}  // namespace sea::cli
