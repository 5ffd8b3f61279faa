#include <iostream>

#include "cli/commands.h"
#include "history/history_client.h"
#include "launch/node.h"
#include "policies/rules/variables.h"
#include "support/log.h"
#include "support/text.h"

namespace sea::cli {
namespace {

int show_policy(const Words& command) {
  if (command.empty()) throw Refusal{"no command to look up; write: sea policy show -- COMMAND..."};
  if (!is_on("history")) {
    std::cout << "# " << setting("history").origin
              << " turns the history off, so a run has the defaults.\nversion = 1\n";
    return 0;
  }
  const auto history_client = history::HistoryClient::consult(command);
  if (!history_client)
    throw Refusal{
        "there is no history to read; set XDG_STATE_HOME or HOME to the absolute path of a directory that answers"};
  const std::optional<policy::Policy> learned = history_client->learned_policy();
  if (!learned) {
    std::cout << "# The history has no policy for this command, so a run has the defaults.\n"
                 "# A `sea run` that succeeds teaches it one, if the job leaves anything to learn.\nversion = 1\n";
  } else {
    std::vector<std::string> left_out;
    policy::compile(*learned, policy::variables_for(command, own_environment()), &left_out);
    for (const std::string& reason : left_out) log::warn(reason + ". A run leaves this rule out.");
    std::cout << history_client->policy_text();
  }
  const auto files = std::ranges::count(history_client->startup(), mover::StartupStep::file, &mover::StartupStep::kind);
  if (files > 0) std::cout << "\n# A run also fetches " << counted(files, "file") << " of the job's software.\n";
  return 0;
}

}  // namespace

void add_policy_show(Command& policy) {
  Command& command = policy.subcommand("show", "Print the history's policy for a job: sea policy show -- COMMAND...");
  const Words& job = command.job();
  command.reads_settings();
  command.does([&] { return show_policy(job); });
}

}  // namespace sea::cli
