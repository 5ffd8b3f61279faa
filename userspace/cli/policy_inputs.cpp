#include "cli/policy_inputs.h"

#include "cli/named_presets.h"
#include "cli/output.h"
#include "launch/node.h"
#include "policies/rules/parse_error.h"
#include "policies/rules/variables.h"
#include "support/error.h"
#include "support/files.h"
#include "support/log.h"
#include "trace/format/trace_file.h"
#include "trace/policy_input/workload.h"

namespace sea::cli {
namespace {

// A directory does not count: "fmriprep" and "freesurfer" are also what those tools' outputs are often called.
bool names_preset(const std::string& name) {
  struct stat status {};
  if (name.find('/') != std::string::npos) return false;
  if (sys::stat(AT_FDCWD, name.c_str(), status, 0) == 0 && !S_ISDIR(status.st_mode)) return false;
  return name.find('.') == std::string::npos;
}

}  // namespace

policy::Policy find_policy(const std::string& name) {
  const Setting given = setting("policy");
  const std::string option = given.text() == name ? given.origin : "--policy";
  if (!names_preset(name))
    return policy::parse(
        read_source(name, policy::kMaxPolicyBytes, option.c_str(), "name a policy file that you can read"), name);
  const NamedPreset preset =
      preset_named(name, option + " " + policy::in_quotes(name) + " is neither a file nor a preset");
  return policy::parse(preset.text(), preset.path.empty() ? "preset " + policy::lower_case(name) : preset.path);
}

policy::Policy load_policy(const std::string& name) {
  policy::Policy loaded = name.empty() ? policy::parse("version = 1\n", "the default policy") : find_policy(name);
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
  std::map<std::string, std::string> environment = workload.variables;
  environment.merge(own_environment());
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
