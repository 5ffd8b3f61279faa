// Which job a command is, by what its scripts say and not by what they are called.
#pragma once

#include <string>
#include <vector>

#include "policies/predictor/model.h"

namespace sea::history {

struct JobIdentity {
  predictor::Task task;
  // Shared by runs of one script on different data, which can share a policy.
  uint64_t family = 0;
  std::array<char, 40> label{};  // the names of its program and script, for people

  // Reads the files that the command names.
  static JobIdentity of(const std::vector<std::string>& command, const predictor::Model& model);
};

}  // namespace sea::history
