#include "uring_flusher/recovery/losses.h"

#include "support/log.h"

namespace sea::mover {
namespace {

bool is_lost(view::Table& table, Handle<Local> handle) {
  const std::optional<Local> local = read_local(table, handle);
  struct stat status {};
  return local &&
         sys::stat(AT_FDCWD, view::path_in_tier(table, handle, local->tier, local->kind).c_str(), status) == -ENOENT &&
         read_local(table, handle);
}

}  // namespace

void write_off_losses(Context& context) {
  constexpr size_t kMostNamed = 50;
  view::Table& table = context.table;
  std::vector<Handle<Local>> lost;
  {
    Transaction tx{table};
    view::walk(tx, {}, [&](Ref<Entry> entry) {
      const Ref<Local> local = tx[entry].local;
      if (tx[local].is_dirty() && tx[local].kind != Kind::directory) lost.push_back(table.handle(local));
    });
  }
  std::erase_if(lost, [&](Handle<Local> local) { return !is_lost(table, local); });
  lost.empty() ? context.check_for_wipe() : context.report_wipe();
  if (!context.has_lost_files()) return;
  size_t count = 0;
  std::string names;
  {
    Transaction tx{table};
    for (const Handle<Local> local : lost) {
      for (; table.alive(local); tx.yield()) {
        const Ref<Entry> entry = tx[local.ref].first_name;
        if (view::action_of(table, entry) != Action::scratch && ++count <= kMostNamed)
          names += "\n  " + printable(absolute_path(table, entry));
        view::detach_local(tx, entry);
      }
    }
    view::walk(tx, {}, [&](Ref<Entry> entry) {
      if (tx[entry].state.is_tombstone()) tx.edit(entry).state.restore();
    });
  }
  if (count > 0)
    log::error("lost with the tier: " + counted(count, "file") + names + (count > kMostNamed ? "\n  ..." : ""));
}

}  // namespace sea::mover
