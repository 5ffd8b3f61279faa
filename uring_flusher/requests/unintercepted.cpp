#include "uring_flusher/requests/unintercepted.h"

#include <unistd.h>

#include <algorithm>

#include "support/processes.h"
#include "uring_flusher/common/holders.h"

namespace sea::mover {

void review_unintercepted(view::Table& table) {
  auto& slots = table.header().unintercepted;
  std::vector<pid_t> ended = table.read([&] {
    return std::vector<pid_t>(slots.begin(),
                              slots.begin() + std::min<size_t>(table.state().unintercepted, slots.size()));
  });
  const size_t count = ended.size();
  std::erase_if(ended, [](pid_t process) { return process < 0 || is_running(process); });
  if (ended.empty()) return;
  // The supervisor adopts orphans, so whatever the last unintercepted process left running is among its children.
  std::vector<pid_t> heirs = ended.size() == count ? children_of(table.settings().supervisor) : std::vector<pid_t>{};
  const std::string library{table[table.settings().library]};
  std::erase_if(heirs, [&](pid_t child) { return child == getpid() || is_in_view(child, library); });

  Transaction tx{table};
  view::State& state = tx.edit_state();
  tx.edit_field(slots);
  auto* end = std::remove_if(slots.begin(), slots.begin() + state.unintercepted,
                             [&](pid_t process) { return std::count(ended.begin(), ended.end(), process) > 0; });
  end = std::copy_n(heirs.begin(), std::min<size_t>(heirs.size(), slots.end() - end), end);
  state.unintercepted = static_cast<uint32_t>(end - slots.begin());
  state.distrust_before = tx.now();
}

}  // namespace sea::mover
