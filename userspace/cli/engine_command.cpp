#include "cli/engine_command.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "launch/job.h"
#include "launch/node.h"

namespace sea::cli {
namespace {

// Those whose value may look like an image, or which have a letter. Any other option is taken to have a value unless
// an image or another option follows it, so that one which a later engine adds needs no entry here.
bool always_takes_a_value(const std::string& name) {
  static const std::set<std::string_view> kNames{"bind",    "home", "overlay", "scratch",     "shell",
                                                 "workdir", "cwd",  "pwd",     "docker-host", "tmpdir"};
  return kNames.contains(name);
}

std::string long_name_of(char letter) {
  static const std::map<char, const char*> kNames{
      {'B', "bind"},    {'H', "home"},     {'o', "overlay"},  {'S', "scratch"},    {'s', "shell"},
      {'W', "workdir"}, {'w', "writable"}, {'f', "fakeroot"}, {'C', "containall"}, {'c', "contain"}};
  return kNames.contains(letter) ? kNames.at(letter) : std::string(1, letter);
}

bool names_an_image(const std::string& word) {
  namespace fs = std::filesystem;
  static const std::set<std::string> kTransports{"docker", "docker-archive", "docker-daemon", "oci", "oci-archive"};
  static const std::set<fs::path> kExtensions{".sif", ".simg", ".img", ".sqfs", ".sqsh", ".squashfs", ".ext3"};
  const size_t colon = word.find(':');
  if (colon != std::string::npos && word.find('=') > colon &&
      (word.compare(colon, 3, "://") == 0 || kTransports.contains(word.substr(0, colon))))
    return true;
  std::error_code ignored;
  if (!fs::is_regular_file(word, ignored))
    return fs::exists(word + "/.singularity.d", ignored) || fs::exists(fs::symlink_status(word + "/bin/sh", ignored));
  std::string start(64, '\0');
  std::ifstream{word}.read(start.data(), static_cast<std::streamsize>(start.size()));
  return kExtensions.contains(fs::path{word}.extension()) || start.find("SIF_MAGIC") != std::string::npos ||
         start.starts_with("hsqs");
}

// The word after the global options, of which only the configuration file has a value.
Words::const_iterator subcommand_in(const Words& command) {
  auto word = command.begin() + 1;
  while (word != command.end() && (word->starts_with('-') || word[-1] == "-c" || word[-1] == "--config")) ++word;
  return word;
}

// As the engine reads a list of binds: a backslash protects the separator, and spaces around a part mean nothing.
Words split_unescaped(const std::string& text, char separator) {
  Words parts(1);
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_escape = text[at] == '\\' && at + 1 < text.size() && text[at + 1] == separator;
    if (text[at] == separator) {
      parts.emplace_back();
    } else {
      parts.back() += text[is_escape ? ++at : at];
    }
  }
  for (std::string& part : parts) part.erase(part.find_last_not_of(' ') + 1).erase(0, part.find_first_not_of(' '));
  return parts;
}

std::string real_path(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
}

EngineCommand::Bind make_bind(const std::string& source, const std::string& shown, bool read_only) {
  std::error_code ignored;
  std::string place = std::filesystem::absolute(shown.empty() ? source : shown, ignored).lexically_normal();
  if (place.size() > 1 && place.ends_with('/')) place.pop_back();
  return {real_path(source), place, read_only};
}

// "source:destination:ro", of which the end can be left out.
EngineCommand::Bind parse_bind(const std::string& bind) {
  Words parts = split_unescaped(bind, ':');
  parts.resize(3);
  return make_bind(parts[0], parts[1], parts[2] == "ro");
}

// "type=bind,source=a,destination=b,ro"
EngineCommand::Bind parse_mount(const std::string& mount) {
  std::string source;
  std::string shown;
  bool read_only = false;
  for (const std::string& field : split(mount, ',')) {
    const std::string key = field.substr(0, field.find('='));
    if (key == "src" || key == "source") source = field.substr(field.find('=') + 1);
    if (key == "dst" || key == "destination" || key == "target") shown = field.substr(field.find('=') + 1);
    read_only |= key == "ro" || key == "readonly";
  }
  return make_bind(source, shown, read_only);
}

}  // namespace

// True if the word leaves its last option without a value.
bool EngineCommand::take_word(const std::string& word) {
  const size_t equals = word.find('=');
  if (word.starts_with("--")) {
    const bool has_value = equals != std::string::npos;
    options_.push_back({word.substr(2, equals - 2), has_value ? word.substr(equals + 1) : "1", "the option " + word});
    return !has_value;
  }
  for (size_t at = 1; at < word.size(); ++at) {
    Option& option = options_.emplace_back(Option{long_name_of(word[at]), "1", "the option " + word});
    const bool value_follows = at + 1 < word.size() && (at + 1 == equals || always_takes_a_value(option.name));
    if (!value_follows) continue;
    option.value = word.substr(at + 1 == equals ? at + 2 : at + 1);
    return false;
  }
  return !options_.empty() && always_takes_a_value(options_.back().name);
}

// The engine has a variable for nearly every option, which is named after it.
void EngineCommand::take_variables() {
  for (const auto& [key, value] : own_environment()) {
    if (!key.starts_with("APPTAINER_") && !key.starts_with("SINGULARITY_")) continue;
    std::string name = key.substr(key.find('_') + 1);
    for (char& c : name) c = c == '_' ? '-' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    options_.push_back({name == "bindpath" ? "bind" : name, value, "the variable " + key});
  }
}

std::optional<EngineCommand> EngineCommand::parse(const Words& command) {
  auto word = subcommand_in(command);
  if (word == command.end() || (*word != "exec" && *word != "run" && *word != "shell")) return {};
  EngineCommand engine;
  for (++word; word != command.end() && word->starts_with('-') && *word != "--"; ++word) {
    if (!engine.take_word(*word) || word + 1 == command.end()) continue;
    // An image that is mistaken for a value leaves the option on, and at worst makes Sea step aside.
    Option& option = engine.options_.back();
    if (always_takes_a_value(option.name) || (!word[1].starts_with('-') && !names_an_image(word[1])))
      option.value = *++word;
  }
  if (word != command.end() && *word == "--") ++word;
  if (word == command.end() || word->starts_with("instance://")) return {};
  engine.take_variables();
  return engine;
}

std::string EngineCommand::setting_of(const std::string& name) const {
  static const std::set<std::string_view> kOff{"", "0", "f", "F", "false", "False", "FALSE"};
  const auto found = std::ranges::find_if(
      options_, [&](const Option& option) { return option.name == name && !kOff.contains(option.value); });
  return found != options_.end() ? found->origin : "";
}

Words EngineCommand::values_of(const std::string& name, char separator) const {
  Words values;
  for (const Option& option : options_) {
    if (option.name == name) std::ranges::move(split_unescaped(option.value, separator), std::back_inserter(values));
  }
  std::erase(values, "");
  return values;
}

bool EngineCommand::is_contained() const {
  return !(setting_of("contain") + setting_of("containall") + setting_of("compat")).empty();
}

std::vector<EngineCommand::Bind> EngineCommand::binds() const {
  std::vector<Bind> binds;
  for (const std::string& bind : values_of("bind", ',')) {
    // A bind's options are separated by commas too.
    if (bind == "ro" && !binds.empty()) {
      binds.back().read_only = true;
    } else {
      binds.push_back(parse_bind(bind));
    }
  }
  for (const std::string& home : values_of("home", ',')) binds.push_back(parse_bind(home));
  for (const std::string& mount : values_of("mount", '\n')) binds.push_back(parse_mount(mount));
  return binds;
}

Words EngineCommand::open_directories() const {
  Words directories;
  for (const std::string& directory : values_of("workdir", '\0')) directories.push_back(real_path(directory));
  if (is_contained()) return directories;
  const Words left_out = values_of("no-mount", ',');
  const auto is_left_out = [&](const char* name) { return std::ranges::count(left_out, name) != 0; };
  const std::string home = real_path(variable("HOME"));
  const bool has_home = !is_left_out("home") && (setting_of("no-home") + setting_of("home")).empty() && !home.empty();
  if (has_home) directories.push_back(home);
  if (!is_left_out("cwd") && (has_home || real_path(".") != home)) directories.push_back(real_path("."));
  if (!is_left_out("tmp")) directories.insert(directories.end(), {real_path("/tmp"), real_path("/var/tmp")});
  std::erase(directories, "/");
  return directories;
}

}  // namespace sea::cli
