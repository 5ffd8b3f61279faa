// TableStore: the marks by which the job knows when it need not ask.
#include "peers/table_paths.h"
#include "peers/table_store.h"
#include "view/peers.h"

namespace sea::peers {
namespace {

using view::Elsewhere;
using view::Hold;
using view::Ref;
using view::Transaction;

}  // namespace

void TableStore::unmark_entry(Transaction& tx, Ref<Entry> ref) {
  if (tx[ref].hold != Hold::none) tx.edit(ref).hold = Hold::none;
  if (tx[tx[ref].directory].sharing != Sharing::unknown) view::edit_directory(tx, ref).sharing = Sharing::unknown;
}

Sharing TableStore::sharing_of(const std::string& directory) {
  const Handle<Entry> entry = directory_at(table_, directory);
  return table_.read([&] { return view::directory_of(table_, entry.ref).sharing; });
}

void TableStore::set_sharing(const std::string& directory, Sharing sharing) {
  const Handle<Entry> entry = directory_at(table_, directory);
  if (Transaction tx{table_}; view::is_live_directory(table_, entry) && tx.reserve()) {
    view::Directory& record = view::edit_directory(tx, entry.ref);
    // Another node may have put a new directory in its place.
    if (std::exchange(record.sharing, sharing) == Sharing::unknown && tx[entry.ref].parent) record.moved_at = tx.now();
    tx.edit(entry.ref).hold = Hold::none;
  }
}

bool TableStore::is_private(const std::string& directory) {
  const Handle<Entry> entry = directory_at(table_, directory);
  return table_.read([&] { return view::is_private(table_, entry.ref); });
}

int TableStore::mark_held(const std::string& path, bool is_written_in_place) {
  const Handle<Entry> parent = directory_at(table_, directory_of(path));
  const std::string name = name_of(path);
  Transaction tx{table_};
  if (!view::is_live_directory(table_, parent)) return ENOENT;
  if (!tx.admit()) return ENOSPC;
  const Ref<Entry> entry = view::find_or_add(tx, parent.ref, name);
  unmark_entry(tx, entry);
  tx.edit(entry).hold = is_written_in_place ? Hold::in_place : Hold::held;
  // A listing of a private directory asks nobody, and so would never correct these.
  view::walk(tx, table_.handle(entry), [&](Ref<Entry> ref) {
    if (tx[ref].elsewhere != Elsewhere::nothing) tx.edit(ref).elsewhere = Elsewhere::nothing;
  });
  return 0;
}

void TableStore::unmark(const std::string& path) {
  const Handle<Entry> top = entry_at(table_, path);
  Transaction tx{table_};
  if (!table_.alive(top)) return;
  ++table_.header().peers.names_unmarked;
  unmark_entry(tx, top.ref);
  view::walk(tx, top, [&](Ref<Entry> ref) { unmark_entry(tx, ref); });
  ++table_.header().peers.names_unmarked;
}

}  // namespace sea::peers
