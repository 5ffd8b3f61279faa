#include <algorithm>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/policy_inputs.h"
#include "launch/node.h"
#include "policies/lint/review.h"
#include "policies/rules/variables.h"
#include "support/error.h"
#include "support/log.h"
#include "support/path.h"

namespace sea::cli {
namespace {

constexpr int kFaulty = 1;

struct CheckOptions {
  const std::string& policy;
  const bool& strict;
  const bool& json;
  const Words& operands;
  const Words& job;
};

policy::Evidence evidence_in(const std::string& trace, const Words& job) {
  using simulator::Entry;
  using simulator::JobCall;
  const simulator::Workload workload = load_workload(trace);
  policy::Evidence evidence{variables_of(workload, job), true};
  std::vector<bool> is_used(workload.paths.size());
  std::vector<int64_t> sizes(workload.entries.size());
  for (const JobCall& step : workload.steps) {
    if (step.entry == simulator::kNone || step.kind == JobCall::miss) continue;
    is_used[workload.entries[step.entry].first_path] = true;
    if (step.path != simulator::kNone) is_used[step.path] = true;
    if (step.kind == JobCall::write || step.truncates) sizes[step.entry] = step.size;
  }
  for (size_t path = workload.beginning.bases.size(); path < is_used.size(); ++path) {
    if (is_used[path]) evidence.paths.push_back(workload.paths[path].text);
  }
  for (size_t index = 0; index < sizes.size(); ++index) {
    const Entry& entry = workload.entries[index];
    if (entry.remains && !entry.existed && !entry.replaces && entry.type != Entry::directory)
      evidence.kept.push_back({workload.paths[entry.last_path].text, sizes[index]});
  }
  return evidence;
}

// From "FILE:LINE: ...", or zero.
size_t line_in(std::string_view message) {
  for (size_t colon = message.find(':'); colon != std::string_view::npos; colon = message.find(':', colon + 1)) {
    std::string_view rest = message.substr(colon + 1);
    const uint64_t line = take_number(rest);
    if (line > 0 && rest.starts_with(": ")) return line;
  }
  return 0;
}

const char* severity_of(const policy::Remark& remark) {
  return remark.kind == "mistake" ? "error" : remark.is_warning ? "warning" : "note";
}

void write_json(trace::JsonWriter& json, const std::vector<policy::Remark>& remarks, bool is_valid) {
  json.key("version").number(1).key("valid").boolean(is_valid).key("findings").open('[');
  for (const policy::Remark& remark : remarks) {
    json.open('{').key("kind").text(remark.kind).key("severity").text(severity_of(remark)).key("line");
    remark.line > 0 ? json.number(remark.line) : json.null();
    json.key("message").text(remark.message).close('}');
  }
  json.close(']');
}

int check(const CheckOptions& options) {
  if (options.policy.empty() && options.operands.empty())
    throw Refusal{"name a policy; write: sea policy check FILE [TRACE...]"};
  const std::string& name = options.policy.empty() ? options.operands[0] : options.policy;
  const Words traces{options.operands.begin() + (options.policy.empty() ? 1 : 0), options.operands.end()};
  policy::Policy loaded;
  try {
    loaded = find_policy(name);
  } catch (const Refusal& parse_error) {
    const std::vector<policy::Remark> remarks{{"mistake", true, line_in(parse_error.what()), parse_error.what()}};
    if (options.json) print_json([&](trace::JsonWriter& json) { write_json(json, remarks, false); });
    log::error(parse_error.what());
    return kFaulty;
  }

  std::vector<policy::Evidence> jobs;
  for (const std::string& trace : traces) jobs.push_back(evidence_in(trace, options.job));
  if (jobs.empty()) jobs.push_back({policy::variables_for(options.job, own_environment())});
  std::vector<policy::Remark> remarks = policy::review(loaded, jobs);
  for (const std::string& warning : loaded.warnings) remarks.push_back({"doubtful", true, line_in(warning), warning});
  std::ranges::stable_sort(remarks, {}, &policy::Remark::line);
  const auto warnings = std::ranges::count_if(remarks, &policy::Remark::is_warning);
  if (options.json) {
    print_json([&](trace::JsonWriter& json) { write_json(json, remarks, true); });
  } else {
    write_output({}, {}, [&](std::ostream& out) {
      for (const policy::Remark& remark : remarks) out << severity_of(remark) << ": " << remark.message << '\n';
      out << printable(name) << ": " << counted(loaded.rules.size(), "rule") << ", no mistakes, "
          << counted(warnings, "warning") << '\n';
    });
  }
  return options.strict && warnings > 0 ? kFaulty : 0;
}

}  // namespace

void add_policy_check(Command& policy) {
  Command& command = policy.subcommand("check", "Find mistakes, and rules that are shadowed or match nothing");
  const CheckOptions options{command.value("--policy", "FILE", kPolicyHelp),
                             command.flag("--strict", "Exit with 1 on a warning too"),
                             command.flag("--json", kJsonHelp), command.operands("POLICY [TRACE...] [-- COMMAND...]"),
                             command.job_after_operands()};
  command.does([options] { return check(options); });
}

}  // namespace sea::cli
