// Finds the task's program among the arguments of srun, mpirun or torchrun.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sea::cli {

enum class LauncherKind : uint8_t { srun, open_mpi, hydra, torchrun };

struct LauncherCommand {
  std::vector<std::string> launcher;  // its name and options
  std::vector<std::string> task;
  std::string directory;   // where the tasks start, if an option says so
  bool is_python = false;  // the task's words are arguments for torchrun's own interpreter

  // Nothing if there is any doubt of where the task begins, or that another program could be put before it.
  static std::optional<LauncherCommand> parse(LauncherKind kind, const std::vector<std::string>& words);
};

}  // namespace sea::cli
