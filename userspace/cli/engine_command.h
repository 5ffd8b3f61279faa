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

  // For an option without a value, by its long name. Gives how the user turned it on, as in "the option --pid" or
  // "the variable APPTAINER_PID", or nothing.
  [[nodiscard]] std::string setting_of(const std::string& name) const;
  // Each path in the container at which the user shows something other than that same path.
  [[nodiscard]] Words covered_paths() const;

 private:
  struct Option {
    std::string name;  // the long one, without its dashes
    std::string value;
    std::string origin;
  };

  bool take_word(const std::string& word);
  void take_variables();

  std::vector<Option> options_;
};

}  // namespace sea::cli
