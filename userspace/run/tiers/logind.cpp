#include "run/tiers/logind.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <sstream>

#include "launch/job.h"
#include "launch/node.h"
#include "support/files.h"

namespace sea::run {
namespace {

// Of the files that have one name, only the one in the first of these counts.
constexpr std::array kSystemdDirectories{"/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd"};

// The value that the text of a configuration file leaves `key` with.
bool logind_setting(const std::string& text, const std::string& key, bool value) {
  constexpr std::array<std::string_view, 6> kYes{"1", "yes", "y", "true", "t", "on"};
  constexpr std::array<std::string_view, 6> kNo{"0", "no", "n", "false", "f", "off"};
  std::string section;
  for (std::string line : split(text, '\n')) {
    std::erase_if(line, [](unsigned char c) { return std::isspace(c) != 0; });
    if (line.starts_with('[')) section = line;
    if (section != "[Login]" || !line.starts_with(key + '=')) continue;
    line.erase(0, key.size() + 1);
    for (char& c : line) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    value = std::ranges::count(kYes, line) > 0 || (value && std::ranges::count(kNo, line) == 0);
  }
  return value;
}

bool remove_ipc_is_on(const std::string& root) {
  std::optional<std::string> main_file;
  std::map<std::string, std::string> drop_ins;
  for (const char* directory : kSystemdDirectories) {
    const std::string path = root + directory + "/logind.conf";
    if (!main_file) main_file = read_file(path);
    for (const std::string& name : list_directory(path + ".d")) {
      if (name.ends_with(".conf") && !name.starts_with('.'))
        drop_ins.emplace(name, read_file((path + ".d/").append(name)).value_or(""));
    }
  }
  // A distribution can build systemd with another default, which the main file then shows in a comment.
  bool is_on = logind_setting(main_file.value_or(""), "#RemoveIPC", true);
  is_on = logind_setting(main_file.value_or(""), "RemoveIPC", is_on);
  for (const auto& [name, text] : drop_ins) is_on = logind_setting(text, "RemoveIPC", is_on);
  return is_on;
}

bool is_system_user(const std::string& root) {
  uid_t last = 999;
  for (const std::string& line : split(read_file(root + "/etc/login.defs").value_or(""), '\n')) {
    std::istringstream words{line};
    std::string key;
    if (uid_t value = 0; words >> key >> value && key == "SYS_UID_MAX") last = value;
  }
  return geteuid() <= last;
}

// logind never takes a lingering user to have logged out.
bool user_lingers(const std::string& root) {
  const passwd* user = getpwuid(geteuid());
  return user != nullptr && access((root + "/var/lib/systemd/linger/" + user->pw_name).c_str(), F_OK) == 0;
}

}  // namespace

bool logout_wipes_shared_memory() {
  const std::string root = variable("SEA_SYSTEM_ROOT");
  const bool has_systemd = access((root + "/run/systemd/system").c_str(), F_OK) == 0;
  return has_systemd && !is_system_user(root) && remove_ipc_is_on(root) && !user_lingers(root);
}

}  // namespace sea::run
