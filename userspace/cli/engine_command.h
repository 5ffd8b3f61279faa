// What a command line of Apptainer or Singularity asks for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"

namespace sea::cli {

class EngineCommand {
 public:
  // Nothing unless the command starts a container of its own.
  static std::optional<EngineCommand> parse(const Words& command);

  // For an option without a value, by its long name. Gives how the user turned it on, as in "the option --writable" or
  // "the variable APPTAINER_WRITABLE", or nothing.
  [[nodiscard]] std::string setting_of(const std::string& name) const;
  // Whether the container sees nothing of the node but what is bound.
  [[nodiscard]] bool is_contained() const;

  struct Bind {
    std::string source;  // with no link in it
    std::string shown;
    bool read_only = false;
  };
  // Those that the user asks for.
  [[nodiscard]] std::vector<Bind> binds() const;
  // The directories that the container may write to without a bind: the home and working directories, and so on.
  [[nodiscard]] Words open_directories() const;

 private:
  struct Option {
    std::string name;  // the long one, without its dashes
    std::string value;
    std::string origin;
  };

  bool take_word(const std::string& word);
  void take_variables();
  [[nodiscard]] Words values_of(const std::string& name, char separator) const;

  std::vector<Option> options_;
};

}  // namespace sea::cli
