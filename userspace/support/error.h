#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

#include "support/text.h"

namespace sea {

// What failed, on which path, and why. A default-constructed one means that nothing did.
struct [[nodiscard]] IoError {
  int code = 0;                // errno; first, so that it is read before the path is copied
  const char* operation = "";  // a literal, unless the error is at once made a message
  std::string path;

  explicit operator bool() const { return code != 0; }
  // "open /scratch/a.nii: Permission denied"
  [[nodiscard]] std::string message() const {
    return operation + (" " + printable(path)) + ": " + std::generic_category().message(code);
  }
};

// A reason not to go on, ready to show: it names the cause and the cure.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace sea
