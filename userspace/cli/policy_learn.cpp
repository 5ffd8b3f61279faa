#include "cli/commands.h"
#include "cli/output.h"
#include "policies/learner/learner.h"
#include "support/error.h"
#include "support/log.h"
#include "trace/policy_input/observations.h"

namespace sea::cli {

void add_policy_learn(Command& policy) {
  Command& command = policy.subcommand("learn", "Write a policy from traces: sea policy learn TRACE... -o FILE");
  const std::string& output = command.value("-o,--output", "FILE", "Where to write it (default: standard output)");
  const Words& traces = command.operands("TRACE...");
  command.does([&] {
    if (traces.empty()) throw Refusal{"name a trace that `sea trace` made; write: sea policy learn TRACE... -o FILE"};
    learner::Observations seen;
    for (const std::string& trace : traces) observe(seen, trace, trace::analyse(trace));
    const learner::LearnedPolicy learned = learner::learn(std::move(seen));
    for (const std::string& warning : learned.warnings) log::warn(warning);
    write_output(output, traces, [&](std::ostream& out) { out << learned.text; });
    return 0;
  });
}

}  // namespace sea::cli
