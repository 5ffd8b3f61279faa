#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "support/function_ref.h"

namespace sea::cli {

// Has `write` fill a file, or standard output if the path is empty or "-". Throws Refusal if that fails, or if the
// file is one of `inputs`.
void write_output(const std::string& path, const std::vector<std::string>& inputs,
                  FunctionRef<void(std::ostream&)> write);

}  // namespace sea::cli
