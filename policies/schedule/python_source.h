// What a Python module will import as it is loaded, judging by its text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sea::schedule {

struct PythonImport {
  size_t dots = 0;                  // before the module's name
  std::vector<std::string> module;  // the parts of that name
  std::vector<std::string> names;   // what is taken from it, any of which may be a module too

  bool operator==(const PythonImport&) const = default;
};

// It leaves out what only a function, a type checker or a script would import. It is a guess, and accepts any bytes.
std::vector<PythonImport> imports_in(std::string_view source);

}  // namespace sea::schedule
