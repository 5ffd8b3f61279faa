#include "policies/rules/settings_file.h"

#include <algorithm>

#include "policies/rules/toml_text.h"

namespace sea::policy {
namespace {

constexpr int64_t kSettingsVersion = 1;

struct SettingsReader {
  const std::string& source_name;
  std::span<const std::string_view> keys;
  const std::map<std::string, std::string>& environment;
  std::vector<FileSetting> settings;

  [[noreturn]] void refuse(const toml::node& node, const std::string& message) const {
    throw Refusal{located(source_name, line_of(node), message)};
  }

  void check_version(const toml::node& node) const {
    if (node.value<int64_t>() > kSettingsVersion) refuse(node, "these settings are for a newer Sea; use that one");
    if (node.value<int64_t>() != kSettingsVersion) refuse(node, "this is not a version; write version = 1");
  }

  void read(const toml::table& table, const std::string& prefix) {
    for (const auto& [name, node] : table) {
      std::string key = prefix + lower_case(name.str());
      std::ranges::replace(key, '_', '-');
      const auto is_below = [&](std::string_view known) { return known.starts_with(key + '.'); };
      if (key == "version") continue;
      if (node.is_table() && std::ranges::any_of(keys, is_below)) {
        read(*node.as_table(), key + '.');
      } else {
        read_setting(key, node, prefix);
      }
    }
  }

  void read_setting(const std::string& key, const toml::node& node, const std::string& prefix) {
    if (std::ranges::count(keys, key) == 0)
      refuse(node, "unknown setting " + in_quotes(key) + "; " + cure_for(key, prefix));
    if (std::ranges::count(settings, key, &FileSetting::key) > 0) refuse(node, key + " is given twice; keep one");
    FileSetting& setting = settings.emplace_back(FileSetting{key, {}, node.is_array(), line_of(node)});
    if (!setting.is_list) return add_value(setting, node);
    for (const toml::node& item : *node.as_array()) add_value(setting, item);
  }

  [[nodiscard]] std::string cure_for(const std::string& key, const std::string& prefix) const {
    if (key == "rule" || key == "flush" || key == "prefetch")
      return R"(that belongs in a policy file, which you can name here with policy = "FILE")";
    if (!prefix.empty() && std::ranges::count(keys, key.substr(prefix.size())) > 0)
      return "move it above [" + prefix.substr(0, prefix.size() - 1) + "]";
    return suggestion(key, keys);
  }

  void add_value(FileSetting& setting, const toml::node& node) const {
    if (node.is_boolean()) return void(setting.values.emplace_back(node.value_or(false) ? "on" : "off"));
    if (node.is_integer()) return setting.values.push_back(std::to_string(node.value_or(int64_t{0})));
    if (!node.is_string()) refuse(node, "the value of " + setting.key + " must be text; put it in quotes");
    std::string text = node.value_or(std::string{});
    if (text.find('\0') != std::string::npos) refuse(node, setting.key + " has a zero byte; remove it");
    if (text == "~" || text.starts_with("~/")) text.replace(0, 1, "${HOME}");
    for (size_t at = 0; (at = text.find("${", at)) != std::string::npos;) {
      const size_t end = text.find('}', at);
      if (end == std::string::npos) refuse(node, in_quotes(text) + " has a ${ with no }; write a variable as ${NAME}");
      const std::string name = text.substr(at + 2, end - at - 2);
      const auto found = environment.find(name);
      if (found == environment.end() || found->second.empty()) return setting.unset_variables.push_back(name);
      text.replace(at, end + 1 - at, found->second);
      at += found->second.size();
    }
    if (!text.empty()) setting.values.push_back(text);
  }
};

}  // namespace

std::vector<FileSetting> parse_settings(std::string_view text, const std::string& source_name,
                                        std::span<const std::string_view> keys,
                                        const std::map<std::string, std::string>& environment) {
  const toml::table top = parse_toml(prepare_source(text, source_name), source_name);
  SettingsReader reader{source_name, keys, environment};
  // First, since a later version's keys are not misspellings.
  if (const toml::node* version = top.get("version")) reader.check_version(*version);
  reader.read(top, "");
  return std::move(reader.settings);
}

}  // namespace sea::policy
