#include "uring_flusher/requests/unintercepted.h"

#include <unistd.h>

#include <algorithm>

#include "support/processes.h"
#include "uring_flusher/common/writer_probe.h"
#include "view/pass_through.h"

namespace sea::mover {

namespace {

// The supervisor adopts orphans, but in a PID namespace its first process does.
std::vector<pid_t> possible_orphans(const view::Table& table) {
  const pid_t supervisor = table.settings().supervisor;
  std::vector<pid_t> found = children_of(supervisor);
  if (table.header().containers_entered == 0) return found;
  for (const pid_t process : descendants_of(supervisor, getpid())) {
    if (is_init(process)) std::ranges::copy(children_of(process), std::back_inserter(found));
  }
  return found;
}

}  // namespace

void review_unintercepted(view::Table& table) {
  std::vector<pid_t> ended;
  {
    const Transaction lock{table};
    for (auto at = table.state().unintercepted; at; at = table[at].next) ended.push_back(table[at].process);
  }
  const size_t count = ended.size();
  std::erase_if(ended, is_running);
  if (ended.empty()) return;
  // The last of them may have left something running.
  const std::string library{table[table.settings().library]};
  const std::string table_path = std::string{last_component(table.directory())}.append(view::kTableName);
  for (const pid_t child : ended.size() == count ? possible_orphans(table) : std::vector<pid_t>{}) {
    if (child == getpid() || is_in_run(child, library, table_path)) continue;
    Transaction tx{table};
    view::add_unintercepted(tx, child);
  }
  for (const pid_t process : ended) view::end_pass_through_for(table, process);
}

}  // namespace sea::mover
