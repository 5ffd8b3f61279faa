// Why something of the mover's did not happen.
#pragma once

#include "support/error.h"

namespace sea::mover {

enum class Reason : uint8_t {
  system,      // the kernel or the base refused
  superseded,  // the job has changed or removed the subject, so the work is of no use
  too_early,   // it would destroy something that the job gave up after the files that it waited for
  in_use,      // the job keeps changing the subject, or holds it so that it cannot leave its tier
  withheld,    // files have been lost, so nothing more is removed from the base
};

// The error number is only what a user or the job is told. The mover decides by the reason.
struct [[nodiscard]] Failure : IoError {
  Failure() = default;
  Failure(IoError error) : IoError{std::move(error)} {}
  Failure(int error, const char* action, std::string subject = {}) : IoError{error, action, std::move(subject)} {}
  Failure(Reason why, const char* action = "flush", std::string subject = {})
      : IoError{why == Reason::in_use ? EBUSY : ECANCELED, action, std::move(subject)}, reason{why} {}

  [[nodiscard]] bool is_for_lack_of_room() const { return code == ENOSPC || code == EDQUOT; }

  Reason reason = Reason::system;
};

// The same for one step, whose caller knows the path. `result` is as the kernel gives it.
struct StepResult {
  long result = 0;
  const char* name = "";
  Reason reason = Reason::system;

  static StepResult superseded() { return {-ECANCELED, "copy", Reason::superseded}; }
  [[nodiscard]] bool failed() const { return result < 0; }
  [[nodiscard]] Failure at(std::string path) const {
    if (!failed()) return {};
    return reason == Reason::system ? Failure{static_cast<int>(-result), name, std::move(path)}
                                    : Failure{reason, name, std::move(path)};
  }
};

}  // namespace sea::mover
