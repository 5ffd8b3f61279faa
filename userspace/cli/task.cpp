// `sea run` for a task that a launcher inside another run has started. The user chose the settings on another node, so
// what does not fit this one is left out, and never refused.
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "cli/commands.h"
#include "cli/settings_files.h"
#include "cli/task_settings.h"
#include "launch/job.h"
#include "support/error.h"
#include "support/log.h"

namespace sea::cli {
namespace {

RunPlaces places_on_this_node(const TaskSettings& settings) {
  RunPlaces places{.directories = settings.directories, .no_history = true, .stable = settings.stable};
  // A directory on this node's own disk is not the one that has the same path on the launcher's.
  const auto is_elsewhere = [&](const std::string& directory) {
    if (directory == run::kEveryNetworkMount) return false;
    const auto found = file_system_at(directory);
    return !found || (found->medium != Medium::network && boot_id() != settings.launching_node);
  };
  std::erase_if(places.directories, is_elsewhere);
  std::erase_if(places.stable, is_elsewhere);
  if (places.directories.empty()) throw Refusal{"this node shares none of the job's directories"};
  places.are_tier_sizes_shared = settings.tiers.empty() && setting("tier").source == Setting::file;
  std::ranges::copy_if(
      settings.tiers.empty() ? setting("tier").values : settings.tiers, std::back_inserter(places.tiers),
      [](const std::string& tier) { return is_accepted([&] { run::choose_tiers({tier}, {}); }, log::debug); });
  if (is_accepted([&] { run::choose_cache(settings.cache); }, log::debug)) places.cache = settings.cache;
  const time_t end = std::strtoll(settings.end.c_str(), nullptr, 10);
  places.time_limit = end > 0 ? std::to_string(std::max<time_t>(end - time(nullptr), 1)) + 's' : settings.end;
  places.policy_variables = settings.variables();
  return places;
}

int run_task(const TaskSettings& settings, const Words& command) {
  for (const std::string& entry : settings.environment) {
    const size_t equals = entry.find('=');
    setenv(entry.substr(0, equals).c_str(), entry.c_str() + equals + 1, 0);
  }
  log::show(log::Level::warning);
  const pid_t task = getpid();
  Inheritance inheritance{};
  sigprocmask(SIG_SETMASK, nullptr, &inheritance.signal_mask);
  sigaction(SIGCHLD, nullptr, &inheritance.child_action);
  try {
    read_settings_files();
    return run_job(places_on_this_node(settings), settings.parsed_policy(), command);
  } catch (const Refusal& refusal) {
    if (getpid() != task) throw;  // the supervisor that it forked
    log::warn(std::string{refusal.what()} + ". This task runs without Sea");
  }
  become_job(command, &inheritance);
}

}  // namespace

void add_task(Command& sea) {
  Command& command = sea.subcommand("task", "");
  const Words& words = command.job("[SETTINGS COMMAND...]");
  command.starts_job();
  // With no words it only shows that Sea can start on this node.
  command.does([&] {
    return words.size() < 2 ? 0 : run_task(TaskSettings::decode(words[0]), {words.begin() + 1, words.end()});
  });
}

}  // namespace sea::cli
