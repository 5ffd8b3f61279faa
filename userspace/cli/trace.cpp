#include "cli/trace.h"

#include "cli/commands.h"
#include "cli/run_places.h"
#include "policies/rules/parse_error.h"
#include "run/job.h"
#include "run/tiers/places.h"
#include "run/trap_support.h"
#include "trace/collect/session.h"

namespace sea::cli {

trace::Backend backend_named(const std::string& name, const std::string& option) {
  if (name.empty() || name == "auto") return trace::Backend::automatic;
  if (name == "ebpf") return trace::Backend::ebpf;
  if (name == "preload") return trace::Backend::preload;
  throw Refusal{"unknown " + option + " " + policy::in_quotes(name) + "; " +
                policy::suggestion(name, std::vector<std::string_view>{"auto", "ebpf", "preload"})};
}

void check_trace_path(const std::string& path, const std::string& option) {
  if (path == "-" || path == "/dev/stdout")
    throw Refusal{option + " " + path + ": standard output is the job's; name a file"};
}

void add_trace(Command& sea) {
  Command& command = sea.subcommand("trace", "Record what a job does with its files: sea trace -o TRACE -- COMMAND...");
  command.setting("dir", "DIR", "A directory on shared storage (default: the working directory)");
  const std::string& backend = command.value("--backend", "auto|ebpf|preload", kBackendHelp);
  const std::string& output = command.value("-o,--output", "TRACE", "Write the trace here");
  const Words& job = command.job("-o TRACE -- COMMAND...");
  command.starts_job();
  command.footer("Example:\n  sea trace -o sub-01.trace -- bash pipeline.sh sub-01\n  sea report sub-01.trace\n");
  command.does([&] {
    if (job.empty() || output.empty())
      throw Refusal{std::string{job.empty() ? "no command to trace" : "no file for the trace"} +
                    "; write: sea trace -o TRACE -- COMMAND..."};
    check_trace_path(output, "-o");
    const trace::Backend chosen = backend_named(backend, "--backend");
    run::leave_enclosing_run();
    return trace::trace_job(
        {chosen, output, run::choose_bases(directories_of_settings()), job, run::objection_to_trap().empty()});
  });
}

}  // namespace sea::cli
