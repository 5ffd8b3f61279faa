#include "cli/output.h"

#include <filesystem>
#include <fstream>
#include <iostream>

#include "support/error.h"

namespace sea::cli {

void write_output(const std::string& path, const std::vector<std::string>& inputs,
                  FunctionRef<void(std::ostream&)> write) {
  if (path.empty() || path == "-") {
    write(std::cout);
    if (!std::cout.flush()) throw Refusal{IoError{errno, "write", "standard output"}.message()};
    return;
  }
  for (const std::string& input : inputs) {
    std::error_code ignored;
    if (std::filesystem::equivalent(input, path, ignored))
      throw Refusal{printable(path) + " would be both read and written; name another file for the output"};
  }
  std::ofstream file{path};
  if (file) write(file);
  if (file) file.close();
  if (!file)
    throw Refusal{IoError{errno, "write", path}.message() +
                  "; name a file in a directory that exists and that you may write in"};
}

}  // namespace sea::cli
