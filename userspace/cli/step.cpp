// Starts a launcher from inside a run, with `sea task` before its tasks' program if that is sure to be right.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include <iomanip>
#include "cli/commands.h"
#include "cli/launcher_command.h"
#include "cli/task_settings.h"
#include "intercept/programs/program.h"
#include "launch/exit_status.h"
#include "run/cluster/lone_process.h"
#include "run/job.h"
#include "support/error.h"
#include "support/files.h"
#include "support/log.h"
#include "view/pass_through.h"

namespace sea::cli {
namespace {

// A node may lack Sea. With these options bash reads no start-up file, and unlike dash it passes on every variable.
constexpr const char* kTaskShell = "/bin/bash";
constexpr const char* kTaskScript = R"("$1" task >/dev/null 2>&1 || shift 3; exec "$@")";
constexpr size_t kLongestSettings = 12 << 10;  // Hydra has buffers of 16 KiB

// By the file, since every MPI calls its launcher mpirun. A site's script is left alone, and its own call comes here.
std::optional<LauncherKind> kind_of_launcher(const std::string& path) {
  std::error_code ignored;
  const std::string name = std::filesystem::canonical(path, ignored).filename();
  if (name == "torchrun") return LauncherKind::torchrun;
  if (std::ifstream{path}.get() == '#') return {};
  if (name == "srun") return LauncherKind::srun;
  if (name == "mpiexec.hydra") return LauncherKind::hydra;
  return view::is_one_of(name, {"orterun", "prterun"}) ? std::optional{LauncherKind::open_mpi} : std::nullopt;
}

// Most stand for options that the parser would not accept. Bash would change the values of the first two.
bool has_hindering_variable() {
  return std::ranges::any_of(own_environment(), [](const auto& entry) {
    const auto& [name, value] = entry;
    if (name == "SLURM_EXPORT_ENV" || name == "SRUN_EXPORT_ENV") return value != "ALL" && !value.starts_with("ALL,");
    if (name == "PET_NNODES") return value.find(':') != std::string::npos;
    return name.starts_with("_SLURM_SPANK_OPTION_") || name.starts_with("PYXIS_") ||
           view::is_one_of(name, {"SHELLOPTS", "BASHOPTS", "SLURM_BCAST", "SLURM_CONTAINER", "SRUN_CONTAINER",
                                  "PET_MODULE", "PET_NO_PYTHON", "PET_RUN_PATH"});
  });
}

std::string python_of(const std::string& torchrun) {
  if (std::string named = variable("PYTHON_EXEC"); !named.empty()) return named;
  std::string line;
  std::ifstream script{torchrun};
  std::getline(script, line);
  // Conda and pip write this instead where the path might be too long for the first line.
  if (std::string word; line == "#!/bin/sh" && script >> word >> std::quoted(line) && word == "'''exec'")
    line.insert(0, "#!");
  const bool is_plain =
      line.starts_with("#!/") && line.find(' ') == std::string::npos && last_component(line).starts_with("python");
  return is_plain ? line.substr(2) : "";
}

bool is_runnable(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

// The word by which a shell finds what the launcher would. Launchers also look in the working directory, some before
// PATH and some after. Empty if that matters, or if there is no such program.
std::string word_for_program(const std::string& name, const std::filesystem::path& directory) {
  const bool is_here = is_runnable(directory / name);
  if (name.find('/') != std::string::npos) return is_here ? name : "";
  for (const std::string& entry : split(variable("PATH"), ':')) {
    const std::filesystem::path found = directory / entry / name;
    std::error_code ignored;
    if (is_runnable(found))
      return !is_here || std::filesystem::equivalent(found, directory / name, ignored) ? name : "";
  }
  return is_here ? "./" + name : "";
}

bool mentions_sea(const std::string& word) {
  return view::is_one_of(last_component(word), {"sea", "sea-trace", "sea_launch.sh"}) ||
         word.find("sea run") != std::string::npos;
}

// sea_launch.sh makes a policy that is not all in its text.
bool has_same_rules(const TaskSettings& settings, const view::Table& table) {
  try {
    const auto parsed = settings.parsed_policy();
    if (!parsed) return true;
    const std::vector<RuleWord> rules = policy::compile(*parsed, settings.variables());
    return std::string_view{reinterpret_cast<const char*>(rules.data()), rules.size() * sizeof(RuleWord)} ==
           table[table.settings().rules];
  } catch (const Refusal&) {
    return false;
  }
}

bool has_scratch_rule(const TaskSettings& settings) {
  const auto parsed = settings.parsed_policy();
  return parsed && std::ranges::count(parsed->rules, Action::scratch, &policy::Rule::action) > 0;
}

std::optional<TaskSettings> settings_for_tasks(const view::Table& table) {
  const view::Settings& own = table.settings();
  const auto word = read_file(std::string{table.directory()}.append(run::kTaskSettingsName));
  if (!word || word->empty() || own.spans_nodes || own.company != view::Company::none ||
      table.state().phase != view::Phase::caching)
    return {};
  TaskSettings settings = TaskSettings::decode(*word);
  if (!has_same_rules(settings, table)) return {};
  // A later step may need them. This run removes scratch files only if it saw them made, as it does on a single node.
  settings.keeps_scratch = getppid() != own.supervisor && has_scratch_rule(settings);
  if (settings.keeps_scratch && std::strtol(variable("SLURM_JOB_NUM_NODES").c_str(), nullptr, 10) < 2) return {};
  settings.launching_node = boot_id();
  // Open MPI takes no variables to other nodes over ssh.
  for (const auto& [name, value] : own_environment()) {
    if ((name.starts_with("SEA_") && name != view::kRunVariable) || name == "XDG_STATE_HOME")
      settings.environment.push_back(std::string{name}.append(1, '=').append(value));
  }
  return settings;
}

// Empty to leave the command as it is.
Words with_tasks_under_sea(const view::Table& table, const std::string& path, const Words& words) {
  const auto kind = kind_of_launcher(path);
  auto command = kind ? LauncherCommand::parse(*kind, words) : std::nullopt;
  if (!command || has_hindering_variable() || !is_runnable(kTaskShell)) return {};
  Words& task = command->task;
  if (command->is_python) task.insert(task.begin(), python_of(path));
  const std::string name{last_component(task[0])};
  task[0] = word_for_program(task[0], command->directory.empty() ? "." : command->directory);
  // Open MPI adds arguments for Java.
  if (task[0].empty() || (name == "java" && kind == LauncherKind::open_mpi) || std::ranges::any_of(task, mentions_sea))
    return {};
  const auto settings = settings_for_tasks(table);
  const std::string word = settings ? settings->encode() : "";
  // Nothing else in the job would see the tasks' files before they are flushed.
  if (word.empty() || word.size() > kLongestSettings ||
      !run::does_job_wait_for_this_process(table.settings().supervisor))
    return {};
  Words whole = command->launcher;
  // A new job would be named after the shell. The user's own option comes later, and wins.
  if (kind == LauncherKind::srun && getenv("SLURM_JOB_ID") == nullptr && getenv("SLURM_JOB_NAME") == nullptr)
    whole.insert(whole.begin() + 1, "--job-name=" + name);
  whole.insert(whole.end(), {kTaskShell, "--norc", "-pc", kTaskScript, "sea",
                             std::string{table[table.settings().program]}, "task", word});
  whole.insert(whole.end(), task.begin(), task.end());
  return whole;
}

int start_launcher(const std::string& path, const Words& words) {
  const std::string name{last_component(path)};
  Words wrapped;
  view::Table table;
  if (const std::string directory = run::enclosing_run(); !directory.empty() && table.attach(directory) == 0) {
    wrapped = with_tasks_under_sea(table, path, words);
    if (const int error = view::begin_pass_through(table, wrapped.empty() ? name : ""))
      throw Refusal{"the job's files cannot be flushed for " + printable(name) + " (" +
                    std::generic_category().message(-error) + "); see the messages above"};
  }
  if (!wrapped.empty()) {
    log::info("the tasks of " + printable(name) + " have a run on each node; SEA_LOG=info shows their summaries");
    run::remove_run_from_environment();
  }
  // Not through libc, whose wrapper would send it here again.
  const long error =
      sys::call(SYS_execve, path.c_str(), as_arguments(wrapped.empty() ? words : wrapped).data(), environ);
  log::error(IoError{static_cast<int>(-error), "start", path}.message());
  return kCannotExecute;
}

}  // namespace

void add_step(Command& sea) {
  Command& command = sea.subcommand("step", "");
  const Words& words = command.job("-- PATH NAME [ARGUMENT...]");
  command.starts_job();
  command.does([&] { return words.size() < 2 ? kUsage : start_launcher(words[0], {words.begin() + 1, words.end()}); });
}

}  // namespace sea::cli
