#include "policies/rules/loading.h"

#include <unistd.h>

#include "policies/presets/presets.h"
#include "policies/rules/parse_error.h"
#include "support/error.h"
#include "support/fd.h"
#include "support/path.h"
#include "support/units.h"

namespace sea::policy {

// Reads no further than the limit, so that a device or an endless pipe is refused at once.
std::string read_source(const std::string& path, const char* role, const char* cure) {
  const Fd file{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC)};
  std::string text(kMaxPolicyBytes + 1, '\0');
  size_t size = 0;
  long got = file.get();
  while (file && size < text.size() && (got = sys::call(SYS_read, file.get(), &text[size], text.size() - size)) > 0)
    size += got;
  if (got < 0) throw Refusal{IoError{static_cast<int>(-got), role, path}.message() + "; " + cure};
  if (size == text.size())
    throw Refusal{role + (" " + printable(path)) + " is larger than " + format_size(kMaxPolicyBytes) +
                  "; is it the right file?"};
  text.resize(size);
  return text;
}

namespace {

// A directory does not count: "fmriprep" and "freesurfer" are also what those tools' outputs are often called.
bool names_preset(const std::string& name) {
  struct stat status {};
  if (name.find('/') != std::string::npos) return false;
  if (sys::stat(AT_FDCWD, name.c_str(), status, 0) == 0 && !S_ISDIR(status.st_mode)) return false;
  return name.find('.') == std::string::npos;
}

void add_basename(const std::string& name, std::string_view value, std::map<std::string, std::string>& to) {
  if (value.find('/') == std::string_view::npos) return;
  while (value.ends_with('/')) value.remove_suffix(1);
  to.emplace(std::string{kBasenamePrefix} + name, last_component(value));
}

}  // namespace

Policy load(const std::string& name) {
  if (!names_preset(name)) return parse(read_source(name, "--policy", "name a policy file that you can read"), name);
  if (const Preset* preset = find_preset(name)) return parse(preset->text, "preset " + std::string{preset->name});
  throw Refusal{"--policy " + in_quotes(name) + " is neither a file nor a preset; " + suggest_preset(name)};
}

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

std::map<std::string, std::string> own_environment() {
  std::map<std::string, std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const size_t equals = text.find('='); equals != std::string_view::npos)
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

Variables variables_for(const std::vector<std::string>& command) { return variables_for(command, own_environment()); }

}  // namespace sea::policy
