#include "launch/settings.h"

#include <strings.h>

#include <algorithm>
#include <map>

#include "launch/job.h"
#include "launch/node.h"
#include "support/error.h"
#include "support/text.h"

namespace sea {
namespace {

std::map<std::string_view, Setting>& given_settings() {
  static std::map<std::string_view, Setting> given;
  return given;
}

// As in PATH, but a colon may also come before a tier's size.
std::vector<std::string> items_of(const std::string& list) {
  std::vector<std::string> items;
  for (size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = list.find(":/", start);
    items.push_back(list.substr(start, end - start));
  }
  std::erase(items, "");
  return items;
}

std::string as_flag(const Setting& given) {
  const auto is_given = [&](const char* word) { return strcasecmp(word, given.values[0].c_str()) == 0; };
  if (std::ranges::any_of(std::array{"on", "true", "yes", "1"}, is_given)) return "on";
  if (std::ranges::any_of(std::array{"off", "false", "no", "0"}, is_given)) return "off";
  throw Refusal{given.origin + " is " + shell_word(given.text()) + "; set it to on or off"};
}

void check_choice(const SettingKey& key, const Setting& given) {
  const std::vector<std::string> choices = split(std::string{key.choices}, '|');
  if (std::ranges::count(choices, given.text()) > 0) return;
  std::string list = choices[0];
  for (size_t index = 1; index < choices.size(); ++index)
    list.append(index + 1 < choices.size() ? ", " : " or ").append(choices[index]);
  throw Refusal{given.origin + " is " + shell_word(given.text()) + "; set it to " + list};
}

}  // namespace

const SettingKey& setting_key(std::string_view name) {
  return kSettingKeys.at(std::ranges::find(kSettingKeys, name, &SettingKey::name) - kSettingKeys.begin());
}

Setting setting(std::string_view name) {
  const SettingKey& key = setting_key(name);
  const auto given = given_settings().find(name);
  Setting found = given != given_settings().end() ? given->second : Setting{};
  if (const std::string text = variable(key.variable); !text.empty() && found.source != Setting::option)
    found = {key.kind == SettingKey::list ? items_of(text) : std::vector{text}, Setting::environment, key.variable};
  if (found.source == Setting::nowhere) found.origin = "--" + std::string{name};
  // A variable has no other way to take back what a file says, since an empty one counts as unset.
  if (found.source != Setting::option && found.values == std::vector<std::string>{"none"}) found.values.clear();
  if (found.values.empty()) return found;
  if (key.kind == SettingKey::flag) found.values = {as_flag(found)};
  if (!key.choices.empty()) check_choice(key, found);
  return found;
}

bool is_on(std::string_view name) {
  const std::string text = setting(name).text();
  return (text.empty() ? setting_key(name).by_default : text) == "on";
}

void give_setting(std::string_view name, Setting given) { given_settings()[setting_key(name).name] = std::move(given); }

}  // namespace sea
