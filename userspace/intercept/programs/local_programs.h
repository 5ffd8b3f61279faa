// Runs a program or a script that the job has just made, without waiting for the base to have it.
//
// The kernel is given the file in its tier, or the script's interpreter. The new program is told the path by which it
// was started, and takes its name from that. Safe after vfork.
#pragma once

#include "intercept/programs/loading.h"
#include "table/table.h"

namespace sea::view {

inline constexpr std::string_view kExecutedVariable = "SEA_EXECUTED";

// One of the operating system's own, which knows nothing of what the job has made unless its environment says so.
inline bool is_system_program(std::string_view path) {
  return (starts_with(path, "/usr/bin/") || starts_with(path, "/bin/") || starts_with(path, "/usr/lib")) &&
         path.find("/..") == std::string_view::npos;
}

// Hands `execute` what the kernel can run in place of `wanted`. Nothing if the base should have the program first.
std::optional<long> execute_locally(Table& table, const Execution& wanted, FunctionRef<long(const Execution&)> execute);

// For the new program, as it starts.
void take_executed_name(char**& environment);

}  // namespace sea::view
