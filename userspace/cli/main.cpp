#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/commands.h"
#include "policies/mistake.h"
#include "run/exit_status.h"
#include "support/error.h"
#include "support/log.h"
#include "support/sys.h"

namespace sea::cli {
namespace {

constexpr const char* kRunFooter = R"(Example:
  sea run --dir /scratch/study --tier /dev/shm:8G -- bash pipeline.sh sub-01

Environment:
  SEA_LOG         debug, info (default), warning, error or off
  SEA_ENGINE      auto (default), io_uring or threads
  SEA_PATIENCE    How long to bear with a failing base (default: 50s)
  SEA_STEP_ASIDE  Programs that bypass the C library, separated by commas
)";

// CLI11 never sees a subcommand's operands, so its own usage line would leave them out.
class UsageWithOperands : public CLI::Formatter {
 public:
  explicit UsageWithOperands(std::string operands) : operands_{std::move(operands)} {}
  std::string make_usage(const CLI::App* /*command*/, std::string name) const override {
    return "Usage: " + name + " [OPTIONS] " + operands_ + '\n';
  }

 private:
  std::string operands_;
};

// Otherwise one of Sea's own files would take the number of a closed stream. The job still finds it closed.
void reserve_standard_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) sys::open(AT_FDCWD, "/dev/null", O_RDWR | O_CLOEXEC);
  }
}

// One value for each use, taken as it is: CLI11 would otherwise read "[a,b]" as a list.
void add_repeated(CLI::App& command, const char* name, Words& values, const char* value_name, const char* help) {
  command
      .add_option(
          name, [&values](const CLI::results_t& given) { return values = given, true; }, help)
      ->type_name(value_name)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

// What follows "--" is the user's alone, so CLI11 never sees it.
Words take_operands(Words& arguments) {
  const auto separator = std::find(arguments.begin(), arguments.end(), "--");
  Words operands{separator + (separator != arguments.end() ? 1 : 0), arguments.end()};
  arguments.erase(separator, arguments.end());
  return operands;
}

// Lets the "--" be left out before a command or a list of paths.
void insert_separator(Words& arguments) {
  if (arguments.empty() || (arguments[0] != "run" && arguments[0] != "flush")) return;
  size_t at = 1;
  while (at < arguments.size() && arguments[at].starts_with('-') && arguments[at] != "--") {
    const bool takes_value =
        arguments[at].starts_with("--") && arguments[at] != "--help" && arguments[at].find('=') == std::string::npos;
    at += takes_value && (at + 1 == arguments.size() || arguments[at + 1] != "--") ? 2 : 1;
  }
  if (at < arguments.size() && arguments[at] != "--")
    arguments.insert(arguments.begin() + static_cast<ptrdiff_t>(at), "--");
}

void refuse_unknown_subcommand(const CLI::App& app, const std::string& word) {
  if (word.starts_with('-')) return;
  std::vector<std::string_view> listed;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (command->get_name() == word) return;
    if (!command->get_group().empty()) listed.emplace_back(command->get_name());
  }
  throw Refusal{"unknown subcommand " + policy::in_quotes(word) + "; " + policy::suggestion(word, listed)};
}

int dispatch(Words arguments, int failure) {
  CLI::App app{
      "Sea runs an unmodified job on this node's own memory and disk, and flushes its results to shared storage.",
      "sea"};
  app.set_version_flag("--version", "sea " SEA_VERSION);
  RunOptions options;
  bool json = false;
  std::string run_directory;
  constexpr const char* kDirHelp = "A directory to manage (default: the working directory)";
  constexpr const char* kTierHelp = "A fast local directory and its budget, fastest first (default: found and sized)";

  CLI::App* run = app.add_subcommand("run", "Run a job: sea run [OPTIONS] -- COMMAND...");
  run->formatter(std::make_shared<UsageWithOperands>("-- COMMAND..."))->footer(kRunFooter);
  add_repeated(*run, "--dir", options.directories, "DIR", kDirHelp);
  add_repeated(*run, "--tier", options.tiers, "DIR[:SIZE]", kTierHelp);
  const auto named = [](const std::string& value) { return value.empty() ? "needs a file's name" : ""; };
  run->add_option("--policy", options.policy, "Rules for what is flushed, and when")->type_name("FILE")->check(named);
  run->add_option("--stats", options.stats, "Write the summary here as JSON")->type_name("FILE")->check(named);
  CLI::App* flush =
      app.add_subcommand("flush", "Inside a run, wait until files are safe on the base: sea flush [PATH...]");
  flush->formatter(std::make_shared<UsageWithOperands>("[PATH...]"));
  CLI::App* status = app.add_subcommand("status", "Show your runs on this node");
  status->add_flag("--json", json, "As JSON");
  add_repeated(*status, "--tier", options.tiers, "DIR", "Also look here for dead runs");
  CLI::App* recover = app.add_subcommand("recover", "Finish the flush of runs that died");
  add_repeated(*recover, "--tier", options.tiers, "DIR", "Where to look (default: where Sea finds its own tiers)");
  CLI::App* doctor = app.add_subcommand("doctor", "Say what this node allows, and what Sea will do about it");
  add_repeated(*doctor, "--dir", options.directories, "DIR", kDirHelp);
  add_repeated(*doctor, "--tier", options.tiers, "DIR[:SIZE]", kTierHelp);
  CLI::App* assist = app.add_subcommand("assist")->group("");
  assist->add_option("run", run_directory)->required();
  app.require_subcommand(0, 1);

  if (!arguments.empty()) refuse_unknown_subcommand(app, arguments[0]);
  insert_separator(arguments);
  options.command = take_operands(arguments);
  try {
    app.parse(Words{arguments.rbegin(), arguments.rend()});
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    throw Refusal{printable(error.what()) + "; see `sea " + (app.get_subcommands().empty() ? "" : arguments[0] + " ") +
                  "--help`"};
  }
  if (*run) return run_command(options);
  if (*flush) return flush_command(options.command);
  if (!options.command.empty())
    throw Refusal{"only `sea run` takes a command; write: sea run -- " + shell_word(options.command[0])};
  if (*status) return status_command(options.tiers, json);
  if (*recover) return recover_command(options.tiers);
  if (*doctor) return doctor_command(options.directories, options.tiers);
  if (*assist) return assist_command(run_directory);
  std::fputs(app.help().c_str(), stderr);
  return failure;
}

}  // namespace
}  // namespace sea::cli

int main(int argc, char** argv) {
  const int failure = argc > 1 && std::string_view{argv[1]} == "run" ? sea::run::kCannotStart : sea::run::kUsage;
  try {
    sea::cli::reserve_standard_streams();
    return sea::cli::dispatch({argv + std::min(argc, 1), argv + argc}, failure);
  } catch (const std::exception& error) {
    sea::log::error(error.what());
    return failure;
  }
}
