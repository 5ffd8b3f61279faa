// Finds what is valid in a policy, but probably not meant.
#pragma once

#include "policies/rules/policy.h"

namespace sea::policy {

// A job that the policy is for.
struct Evidence {
  struct File {
    std::string path;
    int64_t size;
  };
  Variables variables;
  bool is_traced = false;
  std::vector<std::string> paths;  // all that it used, relative to the base
  std::vector<File> kept;          // what it created and did not delete
};

struct Remark {
  std::string kind;
  bool is_warning;  // or else only a note on what could not be checked
  size_t line;
  std::string message;  // "FILE:LINE: cause; cure"
};

// In order of their lines. A variable that a job lacks stands for a name of its own.
std::vector<Remark> review(const Policy& policy, const std::vector<Evidence>& jobs);

}  // namespace sea::policy
