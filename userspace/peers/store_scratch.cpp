// TableStore: the scratch files, which a node that ends hands on.
#include "peers/table_paths.h"
#include "peers/table_store.h"
#include "view/peers.h"

namespace sea::peers {
namespace {

using view::Kind;
using view::Ref;
using view::Transaction;

// Whether the base's file or directory is one that this node would remove at the end.
bool is_own_scratch(const view::Table& table, Ref<Entry> ref) {
  return table[ref].origin.is_created() && view::action_of(table, ref) == Action::scratch;
}

}  // namespace

std::vector<std::string> TableStore::scratch() {
  std::vector<std::pair<Handle<Entry>, std::string>> names;
  if (table_.settings().rules.size != 0) {
    Transaction tx{table_};
    view::walk(tx, {}, [&](Ref<Entry> ref) {
      const Entry& entry = tx[ref];
      if (view::kind_in_view(table_, entry) != Kind::none && (entry.local || entry.origin.is_created()) &&
          view::action_of(table_, ref) == Action::scratch)
        names.emplace_back(table_.handle(entry.parent), tx[entry.name]);
    });
  }
  std::vector<std::string> paths;
  for (const auto& [parent, name] : names) {
    if (std::string directory = path_of(table_, parent); !directory.empty())
      paths.push_back(directory.append(1, '/').append(name));
  }
  return paths;
}

bool TableStore::answer_for_scratch(const std::string& path, bool answers) {
  const Handle<Entry> entry = entry_at(table_, path);
  Transaction tx{table_};
  if (!table_.alive(entry) || tx[entry.ref].on_base == Kind::none) return false;
  const bool answered = is_own_scratch(table_, entry.ref);
  if (answers) tx.edit(entry.ref).origin.create();
  if (answered && !answers) {
    tx.edit(entry.ref).origin.disown();
    tx.edit(entry.ref).origin.persist();
  }
  return answered;
}

}  // namespace sea::peers
