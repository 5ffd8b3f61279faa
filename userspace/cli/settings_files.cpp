#include "cli/settings_files.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "launch/node.h"
#include "launch/settings.h"
#include "policies/rules/parse_error.h"
#include "policies/rules/policy.h"
#include "policies/rules/settings_file.h"
#include "support/error.h"
#include "support/files.h"
#include "support/log.h"

namespace sea::cli {
namespace {

void read_settings_file(const std::string& path) {
  std::vector<std::string_view> keys(kSettingKeys.size());
  std::ranges::transform(kSettingKeys, keys.begin(), &SettingKey::name);
  const std::string text =
      read_source(path, policy::kMaxPolicyBytes, "the settings file", "make it a file that you can read");
  for (const policy::FileSetting& found : policy::parse_settings(text, path, keys, own_environment())) {
    const std::string origin = policy::located(path, found.line, found.key);
    if (found.is_list && setting_key(found.key).kind != SettingKey::list)
      throw Refusal{origin + " takes one value; write it without brackets"};
    std::string remark;
    for (const std::string& name : found.unset_variables)
      remark += " (without ${" + printable(name) + "}, which is not set)";
    give_setting(found.key, {found.values, Setting::file, origin + remark, !remark.empty()});
  }
}

}  // namespace

Words settings_directories() {
  Words directories{std::filesystem::path{own_program()}.parent_path().parent_path() / "etc/sea",
                    variable("SEA_SYSTEM_ROOT") + "/etc/sea"};
  if (const std::string own = variable("XDG_CONFIG_HOME"); own.starts_with('/')) {
    directories.push_back(own + "/sea");
  } else if (const std::string home = variable("HOME"); home.starts_with('/')) {
    directories.push_back(home + "/.config/sea");
  }
  return directories;
}

std::string settings_file_in(const std::string& directory) { return directory + "/config.toml"; }

void read_settings_files() {
  for (const std::string& directory : settings_directories()) {
    if (const std::string path = settings_file_in(directory); access(path.c_str(), F_OK) == 0) read_settings_file(path);
  }
  if (const Setting level = setting("log"); level.source == Setting::file && !level.values.empty())
    log::choose_level(level.text(), level.origin);
}

}  // namespace sea::cli
