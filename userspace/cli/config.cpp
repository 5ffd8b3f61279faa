// `sea config`: every setting in force, and where it came from.
#include <unistd.h>

#include <filesystem>
#include <iomanip>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/policy_inputs.h"
#include "cli/run_places.h"
#include "cli/settings_files.h"
#include "run/cluster/durations.h"
#include "run/mover_options.h"
#include "support/log.h"
#include "support/text.h"
#include "support/units.h"

namespace sea::cli {
namespace {

constexpr std::array<const char*, 4> kSourceNames{"default", "file", "variable", "option"};

bool is_there(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// Refuses what a run would, and warns of what it would leave out.
void check_settings() {
  const RunPlaces places = RunPlaces::of_settings();
  if (!places.directories.empty()) run::choose_bases(places.directories);
  run::choose_tiers(places.tiers, {});
  // A run would make the cache's directory where it can, and a look at the settings must not.
  const auto can_be_made = [](const std::string& path) {
    return access(std::filesystem::absolute(path).parent_path().c_str(), W_OK | X_OK) == 0;
  };
  const std::string cache = run::tier_directory(places.cache);
  if (!cache.empty() && (is_there(cache) || !can_be_made(cache) || parse_size(cache)))
    static_cast<void>(places.choose_cache());
  static_cast<void>(places.writable_stats_path());
  if (const Setting file = setting("site-log");
      !file.values.empty() &&
      (is_there(file.text()) ? access(file.text().c_str(), W_OK) != 0 : !can_be_made(file.text())))
    log::warn(file.origin + " " + shell_word(file.text()) +
              ": you may not write there, so your runs will not be logged");
  static_cast<void>(log::is_shown(log::Level::info));  // which checks SEA_LOG
  run::retry_timeout();
  run::configured_caps();
  if (!places.time_limit.empty()) run::parse_time_limit(places.time_limit, setting("time-limit").origin);
  if (const std::string policy = setting("policy").text(); !policy.empty()) find_policy(policy);
}

void print_settings(std::ostream& out) {
  const auto row = [&](std::string_view name, std::string_view variable, const std::string& value,
                       const std::string& source) {
    out << std::left << std::setw(18) << name << std::setw(22) << variable << std::setw(30) << value + "  " << source
        << '\n';
  };
  row("SETTING", "VARIABLE", "VALUE", "FROM");
  for (const SettingKey& key : kSettingKeys) {
    const Setting found = setting(key.name);
    std::string value;
    for (const std::string& each : found.values) value += (value.empty() ? "" : " ") + shell_word(each);
    row(key.name, key.variable, value.empty() ? "(" + std::string{key.by_default} + ")" : value,
        found.source == Setting::nowhere ? "default" : found.origin);
  }
  out << "\nFiles, weakest first. A variable wins over them, and an option of `sea run` over a variable.\n";
  for (const std::string& directory : settings_directories()) {
    const std::string file = settings_file_in(directory);
    out << "  " << printable(file) << (is_there(file) ? "" : " (none)") << '\n';
  }
}

nlohmann::ordered_json settings_as_json() {
  nlohmann::ordered_json document{{"version", 1}};
  for (const std::string& directory : settings_directories()) {
    const std::string file = settings_file_in(directory);
    document["files"].push_back({{"path", printable(file)}, {"exists", is_there(file)}});
  }
  for (const SettingKey& key : kSettingKeys) {
    Setting found = setting(key.name);
    for (std::string& value : found.values) value = printable(value);
    document["settings"][std::string{key.name}] = {
        {"values", found.values},
        {"variable", key.variable},
        {"source", kSourceNames[found.source]},
        {"origin", found.source == Setting::nowhere ? nlohmann::ordered_json{} : nlohmann::ordered_json(found.origin)}};
  }
  return document;
}

int config_command(bool as_json) {
  const nlohmann::ordered_json document = settings_as_json();  // refuses a wrong choice before anything is printed
  write_output({}, {}, [&](std::ostream& out) {
    if (!as_json) return print_settings(out);
    out << document.dump(2) << '\n';
  });
  check_settings();
  return 0;
}

}  // namespace

void add_config(Command& sea) {
  Command& command = sea.subcommand("config", "Show and check every setting in force, and where it came from");
  const bool& json = command.flag("--json", "As JSON");
  command.reads_settings();
  command.does([&] { return config_command(json); });
}

}  // namespace sea::cli
