#include "view/software.h"

#include "view/clients.h"
#include "view/thread_numbers.h"

namespace sea::view {

void announce_program(Table& table, std::string_view path, char* const* environment) {
  if (!table.settings().seeks_software || table.is_in_container() || table.state().phase != Phase::caching) return;
  uint64_t key = hash_bytes(path, 0);
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view definition = *environment;
    const auto is_defined = [&](std::string_view name) {
      return starts_with(definition, before(name, name.size() - 1));
    };
    if (std::ranges::any_of(kSoftwareVariables, is_defined)) key = hash_bytes(definition, key);
  }
  auto& surveyed = table.header().surveyed_programs;
  std::atomic<uint64_t>& slot = surveyed[key % surveyed.size()];
  if (slot.load(std::memory_order_relaxed) == key || !mover_is_alive(table)) return;  // the word is all that it says
  send_request(table, {.type = RequestType::find_software, .process = process_on_node(table)}, path);
  slot = key;
}

}  // namespace sea::view
