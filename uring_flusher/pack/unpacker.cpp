#include "uring_flusher/pack/unpacker.h"

#include "support/log.h"
#include "uring_flusher/pack/packer.h"
#include "view/operations/create.h"
#include "view/packs.h"
#include "view/space.h"

namespace sea::mover {
namespace {

std::string stem_of(std::string_view archive_name) {
  return std::string{archive_name.substr(0, archive_name.size() - view::kArchiveEnding.size())};
}

void record_archive(Transaction& tx, Ref<Entry> ref, const struct stat& status) {
  view::free_cache_file(tx, ref);
  if (status.st_nlink > 0) view::record_status(tx, ref, status);
  tx.edit(ref).state.show_as_directory();
  tx.edit(ref).origin.persist();
}

void unseal(Transaction& tx, Handle<Entry> directory) {
  if (tx.table().alive(directory) && view::directory_of(tx.table(), directory.ref).pack.is_sealed())
    view::edit_directory(tx, directory.ref).pack.unseal();
}

}  // namespace

Task<> Unpacker::read(Handle<Entry> archive, bool top_only, Extraction& result) {
  view::Table& table = context_.table;
  const std::string path = path_of(table, archive);
  const std::string top = stem_of(last_component(path));
  const std::string prefix = std::string{view::kFilesName} + "/unpacking-" + std::to_string(table.new_serial()) + '-';
  std::vector<StagingPlace> places;
  for (size_t tier = 0; tier < table.settings().tier_count; ++tier)
    places.push_back({std::string{table[table.settings().tiers[tier].path]} + prefix, view::room_in(table, tier)});
  const long outcome =
      co_await context_.loop.call("unpack", [&] { return extract(path, top, places, top_only, result), 0; });
  if (outcome < 0) result.cause = std::generic_category().message(result.error = static_cast<int>(-outcome));
  co_return {};
}

Task<Failure> Unpacker::show_one(Handle<Entry> archive) {
  view::Table& table = context_.table;
  const KeyedSemaphore::Permit pass = co_await semaphore_.enter(archive.serial);
  const auto is_wanted = [&] { return table.alive(archive) && view::awaits_showing(table, archive.ref); };
  if (!table.read(is_wanted)) co_return Failure{};
  Extraction top;
  co_await read(archive, true, top);
  const auto seal = [&](Transaction& tx, Ref<Entry> directory) {
    view::Directory& shown = view::edit_directory(tx, directory);
    shown.pack.seal();
    if (tx[directory].local) shown.links = 1;  // as a file system says that it has not counted
    record_archive(tx, archive.ref, top.archive);
  };
  Handle<Entry> parent;
  std::string name;
  {
    Transaction tx{table};
    if (!is_wanted()) co_return Failure{};
    if (top.error == ENOENT) co_return view::forget_base(tx, archive.ref), Failure{};
    if (top.error == 0 && !tx.admit()) top.error = ENOSPC;
    if (top.error != 0) co_return Failure{top.error, "open", absolute_path(table, archive.ref)};
    parent = table.handle(tx[archive.ref].parent);
    name = stem_of(tx[tx[archive.ref].name]);
    const Ref<Entry> directory = view::find(table, parent.ref, name);
    if (tx[directory].on_base != Kind::none) co_return seal(tx, directory), Failure{};
  }
  const auto is_free = [&] { return is_wanted() && table[view::find(table, parent.ref, name)].on_base == Kind::none; };
  const bool is_shown{
      view::adopt_local(table, parent, name, Kind::directory, 0, top.members[0].path.c_str(), is_free, seal)};
  co_return is_shown || !table.read(is_free) ? Failure{} : Failure{EIO, "open", path_of(table, archive)};
}

Task<Failure> Unpacker::show(Handle<Entry> subject) {
  view::Table& table = context_.table;
  std::vector<Handle<Entry>> archives{subject};
  {
    Transaction tx{table};
    view::for_each_child(tx, subject, [&](Ref<Entry> child) {
      if (view::awaits_showing(table, child)) archives.push_back(table.handle(child));
    });
  }
  auto show_at = [&](size_t index) { return show_one(archives[index]); };
  co_return co_await try_in_parallel(archives.size(), (context_.shares.depth + 3) / 4, show_at);
}

// If we die in the middle, the directory is still sealed, and the next try passes over the names that it has.
void Unpacker::adopt(Handle<Entry> directory, Handle<Entry> archive, Extraction& extraction) {
  view::Table& table = context_.table;
  if (!read_entry(table, directory) || !read_entry(table, archive)) return;
  if (Transaction tx{table}; table.alive(directory) && view::is_new_directory(table, tx[directory.ref]) &&
                             view::directory_of(table, directory.ref).children == 0) {
    view::edit_directory(tx, directory.ref).links =
        view::directory_of(table, tx[directory.ref].parent).links >= 2 ? 2 : 1;
  }
  std::vector<Handle<Entry>> directories{directory};
  std::vector<Handle<Local>> files(extraction.members.size());
  for (size_t index = 1; index < extraction.members.size(); ++index) {
    const StagedMember& member = extraction.members[index];
    const Handle<Entry> parent = directories[member.parent];
    const auto is_free = [&] {
      const Entry& entry = table[view::find(table, parent.ref, member.name)];
      return view::is_live_directory(table, parent) && !entry.local && !entry.may_be_on_base();
    };
    // If a plain file hides its first name, the next one takes the member's place.
    const size_t holder = member.same_as != 0 ? member.same_as : index;
    StagedMember& staged = extraction.members[holder];
    if (Transaction tx{table}; is_free() && !tx.admit()) {
      extraction.error = ENOSPC;
      extraction.cause = "the first tier has no room for so many names";
      return;
    }
    if (Transaction tx{table}; is_free() && table.alive(files[holder]) && tx.reserve()) {
      const Ref<Entry> entry = view::find_or_add(tx, parent.ref, member.name);
      view::attach_local(tx, entry, files[holder].ref);
      tx.edit(files[holder].ref).source.unpack();
      tx.edit(entry).origin.persist();
    }
    const auto note = [&](Transaction& tx, Ref<Entry> entry) {
      staged.path.clear();
      files[holder] = table.handle(tx[entry].local);
    };
    if (table.read(is_free) && !view::adopt_local(table, parent, member.name, view::kind_of(member.type), staged.tier,
                                                  staged.path.c_str(), is_free, note)) {
      extraction.error = EIO;
      extraction.cause = "its files could not be put in a tier";
      return;
    }
    directories.push_back(table.read([&] {
      const Handle<Entry> entry = table.handle(view::find(table, parent.ref, member.name));
      return parent && view::is_live_directory(table, entry) ? entry : Handle<Entry>{};
    }));
  }
  Transaction tx{table};
  forget_changes_below(tx, directory);
  if (table.alive(archive) && !tx[archive.ref].state.is_tombstone() && !tx[archive.ref].local)
    record_archive(tx, archive.ref, extraction.archive);
  unseal(tx, directory);
  ++table.header().report.savings.archives_unpacked;
}

Task<Failure> Unpacker::unpack(Handle<Entry> directory) {
  view::Table& table = context_.table;
  const KeyedSemaphore::Permit pass =
      co_await semaphore_.enter();  // one at a time, since each counts on the room that it sees
  const std::optional<Placed> placed = read_entry(table, directory);
  if (!placed || !table.read([&] { return view::directory_of(table, directory.ref).pack.is_sealed(); }))
    co_return Failure{};
  if (refused_.contains(directory.serial)) co_return Failure{refused_[directory.serial], "unpack"};
  const Handle<Entry> archive =
      table.read([&] { return table.handle(view::archive_beside(table, placed->parent.ref, placed->name)); });
  if (!table.read([&] { return table[archive.ref].state.is_archive() && !table[archive.ref].state.is_tombstone(); })) {
    Transaction tx{table};  // the job has removed or replaced the archive by its own name
    unseal(tx, directory);
    co_return Failure{};
  }
  co_await list_plain_parts(context_, directory);
  std::optional<Extraction> extraction{std::in_place};
  co_await read(archive, false, *extraction);
  if (extraction->error == ENOSPC) {
    extraction.emplace();
    co_await space_.clear_tiers();
    co_await read(archive, false, *extraction);
  }
  if (extraction->error == 0) adopt(directory, archive, *extraction);
  if (extraction->error == 0) co_return Failure{};
  const int error = extraction->error == ENOENT ? EIO : extraction->error;
  refused_[directory.serial] = error;
  context_.report_wrong_result("cannot unpack " + printable(path_of(table, archive)) + ": " + extraction->cause +
                               ". The archive is left as it is, and the job cannot use its directory. " +
                               (error == ENOSPC ? "Give Sea a larger --tier, or unpack it with tar and remove it."
                                                : "Check it with `tar -tf`; to start afresh, move it away."));
  co_return Failure{error, "unpack"};
}

}  // namespace sea::mover
