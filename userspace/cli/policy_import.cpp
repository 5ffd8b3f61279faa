#include <ostream>

#include "cli/commands.h"
#include "cli/original_setup.h"
#include "cli/output.h"
#include "support/error.h"
#include "support/log.h"

namespace sea::cli {
namespace {

std::string run_line(const RunPlaces& places, const std::string& policy_file) {
  std::string line = "sea run --dir " + shell_word(places.directories[0]);
  if (!places.mount.empty()) line += " --mount " + shell_word(places.mount);
  for (const std::string& tier : places.tiers) line += " --tier " + shell_word(tier);
  return line + " --policy " + shell_word(policy_file) + " -- COMMAND...";
}

int import_command(const Words& homes, const std::string& output) {
  if (homes.size() > 1) throw Refusal{"name one directory; write: sea policy import [SEA_HOME] -o FILE"};
  const OriginalSetup setup = load_original_setup(homes.empty() ? "" : homes[0]);
  for (const std::string& warning : setup.lists.policy.warnings) log::warn(warning);
  const bool to_file = !output.empty() && output != "-";
  const std::string line = run_line(setup.places, to_file ? output : "FILE");
  const std::string text = policy::original::policy_text(setup.lists);
  try {
    policy::parse(text, "the imported policy");
  } catch (const Refusal& refusal) {
    throw Refusal{std::string{"the lists do not fit a policy file, so keep using sea_launch.sh: "} + refusal.what()};
  }
  write_output(output, setup.files, [&](std::ostream& out) { out << text; });
  write_output("", {}, [&](std::ostream& out) { out << (to_file ? "" : "\n# ") << line << '\n'; });
  return 0;
}

}  // namespace

void add_policy_import(Command& policy) {
  Command& command = policy.subcommand("import", "Turn a set-up for the original Sea into a policy and a command line");
  const std::string& output = command.value("-o,--output", "FILE", "Write the policy here (default: standard output)");
  const Words& homes = command.operands("[SEA_HOME]");
  command.does([&] { return import_command(homes, output); });
}

}  // namespace sea::cli
