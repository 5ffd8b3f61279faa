#include "policies/learner/observations.h"

#include "support/path.h"

namespace sea::learner {

std::optional<std::string> relative_to(const std::vector<std::string>& bases, const std::string& path) {
  for (const std::string& base : bases) {
    if (is_within(path, base)) return path.substr(std::min(base.size() + 1, path.size()));
  }
  return {};
}

}  // namespace sea::learner
