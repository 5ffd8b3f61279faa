// Finds and reads the scripts of a job.
#pragma once

#include <optional>
#include <string>

namespace sea::history {

bool is_interpreter(std::string_view path);
bool has_script_name(std::string_view path);
// Negative unless it is a regular file.
int64_t size_of_file(const std::string& path);
// As it is, if PATH does not have it.
std::string found_in_path(const std::string& program);

// Nothing unless it is a regular file of text. A pipe or a device is the job's to read.
std::optional<std::string> read_script(const std::string& path, std::string_view required_start = {});

// The text of the scripts that a script names, and of those that they name, without comments. Each is looked for in the
// directory where the job starts, and then in that of the script. Only a few are read, since each costs a round trip.
std::string called_scripts(const std::string& script, const std::string& start_directory,
                           const std::string& own_directory);

}  // namespace sea::history
