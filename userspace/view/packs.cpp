#include "view/packs.h"

#include "support/pooled.h"
#include "view/clients.h"

namespace sea::view {
namespace {

NameText archive_name(std::string_view name) {
  NameText text{name};
  return text << kArchiveEnding;
}

// A directory that the job has made or changed is its own, whatever another node has packed since.
bool could_show_archive(const Table& table, const Entry& entry) {
  if (entry.local || entry.origin.is_created() || entry.state.is_tombstone() || entry.lock.is_held() ||
      entry.change.in_doubt() || entry.state.is_foreign())
    return false;
  return entry.on_base == Kind::none || (entry.on_base == Kind::directory && !table[entry.directory].pack.is_changed());
}

bool could_hold_packs(const Table& table, Ref<Entry> directory) {
  const Pooled<PathText> path;
  path_of(table, directory, {}, From::base, *path);
  if (!packed_directory_in(rules_of(table), path->view()).empty()) return false;
  *path << "/";
  std::span<const RuleWord> program = rules_of(table);
  for (rule_program::CompiledRule rule{}; rule_program::take_rule(program, rule);) {
    if (static_cast<Action>(rule.header.action) == Action::pack &&
        rule_program::Matcher{rule.code, 0}.accepts(path->view(), true, true))
      return true;
  }
  return false;
}

// The first directory in `directory` after this one, or from the start.
Handle<Entry> next_subdirectory(Table& table, Handle<Entry> directory, Handle<Entry> last) {
  return table.read([&] {
    const bool resumes = table.alive(last) && table[last.ref].parent == directory.ref;
    Ref<Entry> child = resumes ? table[last.ref].next_sibling : directory_of(table, directory.ref).first_child;
    for (int step = 0; child && step < kLongestChain; ++step, child = table[child].next_sibling) {
      if (kind_in_view(table, table[child]) == Kind::directory && !table[child].state.is_foreign())
        return table.handle(child);
    }
    return Handle<Entry>{};
  });
}

}  // namespace

bool is_pack_name(const Table& table, Ref<Entry> directory, std::string_view name) {
  if (name.empty() || name == "." || name == ".." || name.size() + kArchiveEnding.size() > NAME_MAX) return false;
  const Pooled<PathText> path;
  path_of(table, directory, name, From::base, *path);
  return !path->overflowed() && packed_directory_in(rules_of(table), path->view()).size() == path->size();
}

Ref<Entry> archive_beside(const Table& table, Ref<Entry> directory, std::string_view name) {
  const NameText text = archive_name(name);
  return text.overflowed() ? Ref<Entry>{} : find(table, directory, text.view());
}

bool awaits_showing(const Table& table, Ref<Entry> ref) {
  const Entry& entry = table[ref];
  const std::string_view name = table[entry.name];
  if (name.size() <= kArchiveEnding.size() || after(name, name.size() - kArchiveEnding.size()) != kArchiveEnding ||
      entry.state.is_archive() || entry.on_base != Kind::file || entry.local || entry.state.is_tombstone() ||
      entry.origin.is_created() || entry.use.is_written())
    return false;
  const std::string_view stem = before(name, name.size() - kArchiveEnding.size());
  return could_show_archive(table, table[find(table, entry.parent, stem)]) && is_pack_name(table, entry.parent, stem);
}

void give_up_archive(Transaction& tx, Ref<Entry> directory) {
  if (!has_packs(tx.table()) || !tx[directory].directory) return;
  edit_directory(tx, directory).pack.lose_archive();
  const Ref<Entry> archive = archive_beside(tx.table(), tx[directory].parent, tx[tx[directory].name]);
  if (tx[archive].state.is_archive() && !tx[archive].state.is_tombstone()) vacate(tx, archive);
}

void note_loss(Transaction& tx, Ref<Entry> lost) {
  const Table& table = tx.table();
  if (!has_packs(table) || tx[lost].on_base == Kind::none) return;
  Ref<Entry> top = lost;
  while (top && !directory_of(table, top).pack.has_archive()) top = tx[top].parent;
  if (!top || (top != lost && directory_of(table, top).pack.is_sealed())) return;
  // What this run put there was an unintercepted process's to change.
  if (tx[lost].origin.is_created())
    return top == lost ? give_up_archive(tx, top) : note_change_below(tx, tx[lost].parent);
  // Anything else may have hidden a member, which this run then lacks, so it may no longer replace the archive.
  if (!directory_of(table, top).pack.is_sealed()) edit_directory(tx, top).pack.lose_member();
  const Ref<Entry> archive = archive_beside(table, tx[top].parent, tx[tx[top].name]);
  if (top == lost && tx[archive].state.is_archive()) tx.edit(archive).state.show_as_file();
}

Result release_archive(Table& table, Handle<Entry> directory, std::string_view name) {
  if (!has_packs(table) || name.size() <= kArchiveEnding.size() || !name.ends_with(kArchiveEnding)) return 0;
  Node top;
  const Result error =
      look_up(table, directory, before(name, name.size() - kArchiveEnding.size()), Freshness::of(table), top);
  if (error != 0 || !table.read([&] { return table[find(table, directory.ref, name)].state.is_archive(); }))
    return error;
  unseal(table, top.entry);  // one that cannot be read has been reported, and removing it is the cure
  Transaction tx{table};
  if (const Ref<Entry> archive = find(table, directory.ref, name); tx[archive].state.is_archive())
    tx.edit(archive).state.show_as_file();
  if (table.alive(top.entry)) note_change_below(tx, top.entry.ref);
  return 0;
}

Result release_archives_below(Table& table, Handle<Entry> directory, int depth) {
  constexpr int kDeepest = 64;
  const auto is_worth_a_look = [&] {
    return table.alive(directory) && table[directory.ref].on_base == Kind::directory &&
           could_hold_packs(table, directory.ref);
  };
  if (!has_packs(table) || depth == kDeepest || !table.read(is_worth_a_look)) return 0;
  Result error = learn_names(table, directory, Freshness::of(table));
  if (error == -EACCES) return 0;
  const KeptOrder order{Transaction{table}, directory.ref};
  for (Handle<Entry> child; error == 0 && (child = next_subdirectory(table, directory, child));) {
    if ((error = unseal(table, child)) == 0) error = release_archives_below(table, child, depth + 1);
    Transaction tx{table};
    if (error == 0 && table.alive(child) && directory_of(table, child.ref).pack.has_archive())
      give_up_archive(tx, child.ref);
  }
  return error;
}

int unseal(Table& table, Handle<Entry> directory) {
  if (!has_packs(table)) return 0;
  const bool sealed =
      table.read([&] { return table.alive(directory) && directory_of(table, directory.ref).pack.is_sealed(); });
  return sealed ? ask(table, RequestType::unpack, directory) : 0;
}

Result show_archive(Table& table, Handle<Entry> directory, std::string_view name, Freshness fresh, const Node& found) {
  if (!table.read([&] {
        return could_show_archive(table, table[found.entry.ref]) && is_pack_name(table, directory.ref, name);
      }))
    return 0;
  Node archive;
  if (const Result error = look_up_plainly(table, directory, archive_name(name).view(), fresh, archive)) return error;
  if (!table.read([&] { return table.alive(archive.entry) && awaits_showing(table, archive.entry.ref); })) return 0;
  Result error = examine(table, directory, fresh);
  if (error == 0) error = ask(table, RequestType::show_archives, archive.entry);
  return error != 0 ? error : kRetry;
}

Result show_archives_in(Table& table, Handle<Entry> directory) {
  const bool any = has_packs(table) && table.read([&] {
    Ref<Entry> child = directory_of(table, directory.ref).first_child;
    for (uint32_t left = directory_of(table, directory.ref).children; child && left > 0; --left) {
      if (awaits_showing(table, child)) return true;
      child = table[child].next_sibling;
    }
    return false;
  });
  if (!any) return 0;
  const Result error = examine(table, directory, Freshness::of(table));
  return error != 0 ? error : ask(table, RequestType::show_archives, directory);
}

}  // namespace sea::view
