#include "uring_flusher/recovery/losses.h"

#include "support/log.h"
#include "uring_flusher/schedule/plan.h"

namespace sea::mover {
namespace {

bool is_lost(const view::Table& table, Ref<Local> ref) {
  const Local& local = table[ref];
  struct stat status {};
  return local.dirty() && local.kind != Kind::directory &&
         sys::stat(AT_FDCWD, view::path_in_tier(table, table.handle(ref), local.tier, local.kind).c_str(), status) ==
             -ENOENT;
}

}  // namespace

void write_off_losses(Context& context) {
  constexpr size_t kMostNamed = 50;
  view::Table& table = context.table;
  size_t lost = 0;
  std::string names;
  Transaction tx{table};
  for_each_entry(table, {}, [&](Ref<Entry> entry) {
    if (!is_lost(table, tx[entry].local)) return;
    if (view::action_of(table, entry) != Action::scratch && ++lost <= kMostNamed)
      names += "\n  " + printable(absolute_path(table, entry));
    report_wipe(context);
    view::detach_local(tx, entry);
    tx.commit();
  });
  if (!check_for_wipe(context)) return;
  for_each_entry(table, {}, [&](Ref<Entry> entry) {
    if (tx[entry].removed) tx.edit(entry).removed = false;
    tx.commit();
  });
  if (lost > 0)
    log::error("lost with the tier: " + counted(lost, "file") + names + (lost > kMostNamed ? "\n  ..." : ""));
}

}  // namespace sea::mover
