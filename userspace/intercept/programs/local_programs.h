// Runs a program or a script that the job has just made, without waiting for the base to have it.
//
// The kernel is given the file in its tier, or the script's interpreter. The new program is told the path by which it
// was started, and takes its name from that. Safe after vfork.
#pragma once

#include "intercept/programs/loading.h"
#include "table/table.h"

namespace sea::view {

inline constexpr std::string_view kExecutedVariable = "SEA_EXECUTED";

struct LocalExecution : Execution {
  bool needs_loader;  // Sea's own, which must be told the path by which the program was started
};
// Hands `execute` what the kernel can run in place of `wanted`. Nothing if the base should have the program first.
std::optional<long> execute_locally(Table& table, const Execution& wanted,
                                    FunctionRef<long(const LocalExecution&)> execute);

// For the new program, as it starts.
void take_executed_name(char**& environment);

}  // namespace sea::view
