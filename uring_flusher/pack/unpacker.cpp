#include "uring_flusher/pack/unpacker.h"

#include "support/log.h"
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
  tx.edit(ref).is_archive = tx.edit(ref).kept = true;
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

Task<IoError> Unpacker::show_one(Handle<Entry> archive) {
  view::Table& table = context_.table;
  const KeyedSemaphore::Permit pass = co_await semaphore_.enter(archive.serial);
  const auto is_wanted = [&] { return table.alive(archive) && view::awaits_showing(table, archive.ref); };
  if (!table.read(is_wanted)) co_return IoError{};
  Extraction top;
  co_await read(archive, true, top);
  Transaction tx{table};
  if (!is_wanted()) co_return IoError{};
  if (top.error == ENOENT) {
    view::forget_base(tx, archive.ref);
    co_return IoError{};
  }
  if (top.error == 0 && !tx.admit()) top.error = ENOSPC;
  const Ref<Entry> parent = tx[archive.ref].parent;
  const std::string name = stem_of(tx[tx[archive.ref].name]);
  Ref<Entry> directory = view::find(table, parent, name);
  if (top.error == 0 && tx[directory].on_base == Kind::none)
    directory = view::adopt_local(tx, parent, name, Kind::directory, 0, top.members[0].path.c_str());
  if (top.error != 0 || !directory)
    co_return IoError{top.error != 0 ? top.error : EIO, "open", absolute_path(table, archive.ref)};
  view::Directory& shown = view::edit_directory(tx, directory);
  shown.sealed = shown.has_archive = true;
  if (tx[directory].local) shown.links = 1;  // as a file system says that it has not counted
  record_archive(tx, archive.ref, top.archive);
  co_return IoError{};
}

Task<IoError> Unpacker::show(Handle<Entry> subject) {
  view::Table& table = context_.table;
  std::vector<Handle<Entry>> archives{subject};
  {
    const Transaction lock{table};
    Ref<Entry> child = table.alive(subject) ? view::directory_of(table, subject.ref).first_child : Ref<Entry>{};
    for (; child; child = table[child].next_sibling) {
      if (view::awaits_showing(table, child)) archives.push_back(table.handle(child));
    }
  }
  IoError first_error;
  auto show_at = [&](size_t index) -> Task<> {
    const IoError error = co_await show_one(archives[index]);
    if (!first_error) first_error = error;
    co_return {};
  };
  co_await in_parallel(archives.size(), kDepth / 4, show_at);
  co_return first_error;
}

// If we die in the middle, the directory is still sealed, and the next try passes over the names that it has.
void Unpacker::adopt(Handle<Entry> directory, Handle<Entry> archive, Extraction& extraction) {
  view::Table& table = context_.table;
  Transaction tx{table};
  if (!table.alive(directory) || !table.alive(archive)) return;
  if (view::is_new_directory(table, tx[directory.ref]) && view::directory_of(table, directory.ref).children == 0)
    view::edit_directory(tx, directory.ref).links =
        view::directory_of(table, tx[directory.ref].parent).links >= 2 ? 2 : 1;
  std::vector<Ref<Entry>> entries{directory.ref};
  std::vector<Ref<Local>> files(extraction.members.size());
  for (size_t index = 1; index < extraction.members.size(); ++index, tx.commit()) {
    StagedMember& member = extraction.members[index];
    const Ref<Entry> parent = entries[member.parent];
    Ref<Entry> entry = view::find(table, parent, member.name);
    const Kind kind = view::kind_of(member.type);
    const bool is_free = parent && !tx[entry].local && !tx[entry].may_be_on_base();
    if (is_free && !tx.admit()) {
      extraction.error = ENOSPC;
      extraction.cause = "the first tier has no room for so many names";
      return;
    }
    if (is_free && member.same_as != 0 && files[member.same_as]) {
      entry = view::find_or_add(tx, parent, member.name);
      view::attach_local(tx, entry, files[member.same_as]);
      tx.edit(files[member.same_as]).unpacked = tx.edit(entry).kept = true;
    } else if (is_free) {
      // If a plain file hides its first name, the next one takes the member's place.
      const size_t holder = member.same_as != 0 ? member.same_as : index;
      StagedMember& staged = extraction.members[holder];
      entry = view::adopt_local(tx, parent, member.name, kind, staged.tier, staged.path.c_str());
      if (!entry) {
        extraction.error = EIO;
        extraction.cause = "its files could not be put in a tier";
        return;
      }
      staged.path.clear();
      files[holder] = tx[entry].local;
    }
    entries.push_back(parent && view::kind_in_view(table, tx[entry]) == Kind::directory ? entry : Ref<Entry>{});
  }
  forget_changes_below(tx, directory.ref);
  if (!tx[archive.ref].removed) record_archive(tx, archive.ref, extraction.archive);
  view::edit_directory(tx, directory.ref).sealed = false;
  ++table.header().report.savings.archives_unpacked;
}

Task<IoError> Unpacker::unpack(Handle<Entry> directory) {
  view::Table& table = context_.table;
  const KeyedSemaphore::Permit pass =
      co_await semaphore_.enter();  // one at a time, since each counts on the room that it sees
  const std::optional<Placed> placed = read_entry(table, directory);
  if (!placed || !table.read([&] { return view::directory_of(table, directory.ref).sealed != 0; })) co_return IoError{};
  if (refused_.contains(directory.serial)) co_return IoError{refused_[directory.serial]};
  const Handle<Entry> archive =
      table.read([&] { return table.handle(view::archive_beside(table, placed->parent.ref, placed->name)); });
  if (!table.read([&] { return table[archive.ref].is_archive && !table[archive.ref].removed; })) {
    Transaction tx{table};  // the job has removed or replaced the archive by its own name
    if (table.alive(directory)) view::edit_directory(tx, directory.ref).sealed = false;
    co_return IoError{};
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
  if (extraction->error == 0) co_return IoError{};
  const int error = extraction->error == ENOENT ? EIO : extraction->error;
  refused_[directory.serial] = error;
  context_.compromised = true;
  log::error("cannot unpack " + printable(path_of(table, archive)) + ": " + extraction->cause +
             ". The archive is left as it is, and the job cannot use its directory. " +
             (error == ENOSPC ? "Give Sea a larger --tier, or unpack it with tar and remove it."
                              : "Check it with `tar -tf`; to start afresh, move it away."));
  co_return IoError{error};
}

}  // namespace sea::mover
