// Paths and commands as the reports show them.
#pragma once

#include "trace/analysis/analysis.h"

namespace sea::trace {

// Writes as \xNN the characters that change the direction of the text around them or have no width, with which one
// name can pass for another.
std::string without_marks(std::string_view text);

// A path as text, relative to the job's working directory if it is inside that.
std::string short_path(const Analysis& analysis, std::string_view path);
std::string quoted_path(const Analysis& analysis, std::string_view path);

// The rest give text for Bash.
std::string pasteable(std::string_view word);
std::string job_command(const Analysis& analysis);
// Each of these lines starts by going to the job's working directory.
std::string in_working_directory(const Analysis& analysis, const std::string& command);
std::string job_line(const Analysis& analysis);
std::string run_line(const Analysis& analysis, const std::vector<std::string>& bases,
                     const std::vector<std::string>& options = {});
std::string trace_line(const Analysis& analysis, const std::vector<std::string>& bases);

}  // namespace sea::trace
