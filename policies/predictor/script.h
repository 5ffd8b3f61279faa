// A script's text, reduced to what says which job it is.
#pragma once

#include <string>
#include <vector>

#include "policies/predictor/model.h"

namespace sea::predictor {

// Without comment lines, blank lines and repeated spaces, so that tidying a script does not make it another.
std::string normalised(std::string_view script);
// With each run of digits as one "#".
std::string shape_of(std::string_view word);
std::string_view take_line(std::string_view& text);
std::vector<std::string_view> words_of(std::string_view text);
// A job's text ends with a line like this for each argument of its command.
std::string argument_line(std::string_view argument);
std::vector<std::string_view> arguments_in(std::string_view text);
// The same on every machine and in every release.
uint64_t fingerprint(std::string_view text, uint64_t seed = 0);

// For a task of which only the text is known. Its first word is taken for its program.
Task task_for(std::string_view script, const Model& model);

}  // namespace sea::predictor
