#include "view/base_locks.h"

#include "table/areas.h"
#include "view/clients.h"

namespace sea::view {

void expect_guarded_changes(Table& table) {
  BaseLocks& locks = table.header().base_locks;
  if (!table.settings().gathers_changes || locks.has_settled_updates) return;
  locks.guards_changes = true;
  ask(table, RequestType::settle_updates);
  locks.has_settled_updates = true;
}

bool is_guarded_input(const Location& at) {
  return at.managed && may_be_guarded(at.table) && at.table.read([&] {
    const Entry& entry = at.table[at.node.entry.ref];
    return entry.was_read && (entry.is_preexisting() || entry.origin.must_persist()) && !is_stable(at.table, entry);
  });
}

bool is_side_file(const Table& table, Ref<Entry> directory, std::string_view name) {
  const size_t mark = table.header().last_lock_at != 0 ? name.find_last_of("-.") : std::string_view::npos;
  if (mark == std::string_view::npos) return false;
  const std::string_view kind{name.data() + mark + 1, name.size() - mark - 1};
  if (kind != "journal" && kind != "wal" && kind != "shm") return false;
  const Entry& file = table[find(table, directory, {name.data(), mark})];
  return file.on_base == Kind::file && !file.local && !file.origin.is_created() &&
         table.header().locked_inodes.may_have(file.version.inode) && !is_stable(table, file);
}

bool is_side_file(const Location& at) {
  return at.table.header().last_lock_at != 0 &&
         at.table.read([&] { return is_side_file(at.table, at.parent.ref, at.name()); });
}

bool is_quick_journal(const Location& at) {
  constexpr uint32_t kFirstOnBase = 8;
  constexpr Nanoseconds kLongestGap = kSecond;
  BaseLocks& locks = at.table.header().base_locks;
  if (!at.name().ends_with("-journal") || locks.was_refused) return false;
  const Nanoseconds now = sys::now();
  if (now - locks.last_journal_at.exchange(now) > kLongestGap) locks.journals_in_a_row = 0;
  return locks.journals_in_a_row++ >= kFirstOnBase;
}

}  // namespace sea::view
