#include "policies/simulator/workload.h"

namespace sea::simulator {

uint32_t Workload::add_entry(uint32_t directory, std::string text) {
  const auto path = static_cast<uint32_t>(paths.size());
  paths.push_back({directory, std::move(text)});
  entries.push_back({path, path});
  return static_cast<uint32_t>(entries.size() - 1);
}

}  // namespace sea::simulator
