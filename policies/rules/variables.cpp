#include "policies/rules/variables.h"

#include "support/path.h"

namespace sea::policy {

namespace {

void add_basename(const std::string& name, std::string_view value, std::map<std::string, std::string>& to) {
  if (value.find('/') == std::string_view::npos) return;
  while (value.ends_with('/')) value.remove_suffix(1);
  to.emplace(std::string{kBasenamePrefix} + name, last_component(value));
}

}  // namespace

Variables variables_for(const std::vector<std::string>& command, std::map<std::string, std::string> environment) {
  Variables variables{std::move(environment), command};
  std::map<std::string, std::string> basenames;
  for (const auto& [name, value] : variables.environment) add_basename(name, value, basenames);
  for (size_t index = 0; index < command.size(); ++index) {
    std::string& argument = variables.arguments[index];
    if (const size_t equals = argument.find('='); argument.starts_with('-') && equals != std::string::npos)
      argument.erase(0, equals + 1);
    add_basename(std::to_string(index), argument, basenames);
  }
  variables.environment.merge(basenames);
  return variables;
}

}  // namespace sea::policy
