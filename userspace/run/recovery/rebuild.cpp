#include "run/recovery/rebuild.h"

#include <bit>

#include "run/tiers/run_directory.h"
#include "support/files.h"
#include "table/inode_map.h"
#include "view/name_locks.h"
#include "view/space.h"

namespace sea::run {
namespace {

using view::Entry;
using view::Handle;
using view::Kind;
using view::Local;
using view::Ref;
using view::Transaction;

view::Version version_from(const journal::Version& stored) { return {stored.inode, stored.size, stored.mtime}; }

bool is_valid_name(std::string_view text) {
  return !text.empty() && text.size() <= NAME_MAX && text != "." && text != ".." &&
         text.find_first_of(std::string_view{"/\0", 2}) == std::string_view::npos;
}

// Gives the stored times of the job's changes in the same order, just before now. Their clock may have restarted.
class ChangeOrder {
 public:
  explicit ChangeOrder(const StoredRun& stored) : times_{0, stored.run.abandoned_since, stored.run.abandoned_at} {
    for (const auto& [parent, name] : stored.names) times_.push_back(name.hidden_at);
    for (const auto& [id, file] : stored.files) times_.push_back(file.dirty_since);
    std::ranges::sort(times_);
  }

  // A time that is not known comes first.
  [[nodiscard]] Nanoseconds time_of(int64_t stored) const {
    return end_ - (times_.end() - std::ranges::lower_bound(times_, stored));
  }
  // A removal whose time is not known comes last.
  [[nodiscard]] Nanoseconds time_of(const journal::Name& name) const {
    return name.hidden_at != 0 ? time_of(name.hidden_at) : end_;
  }

 private:
  std::vector<int64_t> times_;
  Nanoseconds end_ = sys::now();
};

// Reaches each stored state by the transitions that a run would take.
class Rebuilder {
 public:
  Rebuilder(StoredRun& stored, view::Table& table) : stored_{stored}, table_{table}, order_{stored} {
    for (const std::string& directory : stored.manifest.directories)
      found_.push_back(files_by_id(std::string{directory}.append(view::kFilesName)));
    found_.push_back(files_by_id(std::string{stored.manifest.directories[0]}.append(view::kPlaceholdersName)));
    // Files and temporary names keep their ids, so new serials start above them all.
    uint32_t last =
        std::max(table.header().last_serial.load(), stored.files.empty() ? 0 : stored.files.rbegin()->first);
    for (const journal::Temporary& temporary : stored.temporaries) last = std::max(last, temporary.id);
    for (const auto& files : found_) last = std::max(last, files.empty() ? 0 : files.rbegin()->first);
    table.header().last_serial = last;
  }

  // False if the table cannot grow.
  bool build() {
    std::vector<uint32_t> order;
    for (uint32_t base = 0; base < table_.settings().root_count; ++base) {
      entries_[order.emplace_back(base + 1)] = table_.settings().bases[base].root;
    }
    for (size_t index = 0; index < order.size(); ++index) {
      for (auto [at, end] = stored_.names.equal_range(order[index]); at != end; ++at) {
        if (!add(entries_.at(order[index]).ref, at->second)) return false;
        if (entries_.contains(at->second.id) && entries_.size() > order.size()) order.push_back(at->second.id);
      }
    }
    stored_.is_damaged |= order.size() - table_.settings().root_count != stored_.names.size() - stored_.names.count(0);
    return finish();
  }

  [[nodiscard]] bool has_placed(uint32_t name) const { return entries_.contains(name); }

  // Each file takes the name that its new record gives it.
  int rename_files() {
    for (const auto& [id, file] : locals_) {
      const view::TierPath path =
          view::path_in_tier(table_, file.local, table_[file.local.ref].tier, table_[file.local.ref].kind);
      if (file.path.empty() || file.path == path.view()) continue;
      if (const int error = sys::status(SYS_renameat, AT_FDCWD, file.path.c_str(), AT_FDCWD, path.c_str()))
        return error;
    }
    return 0;
  }

 private:
  struct PlacedFile {
    Handle<Local> local;
    std::string path;  // empty if it is missing from its tier
  };

  bool add(Ref<Entry> parent, const StoredRun::Name& name) {
    const auto record = stored_.files.find(name.file);
    const journal::File file = record != stored_.files.end() ? record->second : journal::File{};
    const bool is_sound = is_valid_name(name.text) && !entries_.contains(name.id) &&
                          name.on_base <= journal::Kind::special &&
                          (name.file == 0 || (file.kind != journal::Kind::none && file.kind < journal::Kind::special &&
                                              file.tier < table_.settings().tier_count));
    std::string path;
    struct stat status {};
    if (is_sound && name.file != 0) {
      const bool is_directory = file.kind == journal::Kind::directory;
      const auto& files = is_directory ? found_.back() : found_[file.tier];
      if (files.contains(file.id)) {
        path = stored_.manifest.directories[file.tier];
        path.append(is_directory ? view::kPlaceholdersName : view::kFilesName).append("/").append(files.at(file.id));
      }
      if (sys::stat(AT_FDCWD, path.c_str(), status) != 0) status.st_ino = file.id;
    }
    Transaction tx{table_};
    if (!tx.admit()) return false;
    if (!is_sound || view::find(table_, parent, name.text)) return true;
    const Ref<Entry> ref = view::find_or_add(tx, parent, name.text);
    entries_[name.id] = table_.handle(ref);
    restore_base(tx.edit(ref), name);
    if (stored_.directories.contains(name.id) || file.kind == journal::Kind::directory) view::edit_directory(tx, ref);
    // A dirty file that is missing is reported with the other losses.
    if (name.file != 0 && (!path.empty() || has_flag(file, journal::File::is_dirty))) {
      PlacedFile& placed = locals_[file.id];
      if (!placed.local) placed = {add_local(tx, file, status), path};
      view::attach_local(tx, ref, placed.local.ref);
      restore_update(tx, placed.local.ref, file);
      if (file.kind == journal::Kind::file) view::charge(tx, placed.local.ref, status);
    }
    restore_name(tx.edit(ref), name);
    return true;
  }

  void restore_update(Transaction& tx, Ref<Local> local, const journal::File& file) const {
    if (has_flag(file, journal::File::is_patching)) view::begin_update(tx, local, {});
    if (const auto found = stored_.updates.find(file.id); found != stored_.updates.end()) {
      view::begin_update(tx, local, 0);
      tx.edit(tx[local].update) = {found->second.sent, found->second.sending, found->second.base_size};
    }
  }

  static void restore_base(Entry& entry, const journal::Name& name) {
    using journal::Name;
    entry.on_base = static_cast<Kind>(name.on_base);
    entry.version = version_from(name.version);
    if (has_flag(name, Name::is_created) && entry.on_base != Kind::none) entry.origin.create();
    if (has_flag(name, Name::must_persist)) entry.origin.persist();
    if (has_flag(name, Name::is_creating)) entry.change.begin_create();
    if (has_flag(name, Name::is_renaming)) entry.change.begin_rename();
    if (has_flag(name, Name::is_extending)) entry.change.begin_extend();
    if (has_flag(name, Name::is_written)) entry.use.write();
  }

  void restore_name(Entry& entry, const journal::Name& name) const {
    using journal::Name;
    if (entry.hidden_at != 0 || !entry.local) entry.hidden_at = order_.time_of(name);
    if (entry.local) {
      if (has_flag(name, Name::is_flushed) && entry.on_base != Kind::none) entry.state.flush();
      if (has_flag(name, Name::was_free)) entry.hidden_at = 0;
    } else if (has_flag(name, Name::is_foreign)) {
      entry.state.exclude();
    } else {
      if (has_flag(name, Name::is_archive)) entry.state.show_as_directory();
      if (has_flag(name, Name::is_tombstone) && entry.may_be_on_base()) entry.state.remove();
    }
  }

  static Handle<Local> add_local(Transaction& tx, const journal::File& file, const struct stat& status) {
    const Ref<Local> ref = tx.allocate<Local>();
    Local& local = tx.edit(ref);
    local.serial = file.id;
    local.kind = static_cast<Kind>(file.kind);
    local.tier = file.tier;
    local.shown = view::Identity::of(status);
    view::map_local(tx, ref, local.shown);
    ++tx.edit_state().locals;
    return {ref, file.id};
  }

  void restore_file(Local& local, const journal::File& file) const {
    using journal::File;
    const Nanoseconds since = order_.time_of(file.dirty_since);
    local.content.become_clean(local.content);
    if (has_flag(file, File::is_dirty)) local.content.change_metadata(since);
    if (has_flag(file, File::is_dirty) && has_flag(file, File::is_data_dirty)) local.content.change_data(since);
    if (has_flag(file, File::is_truncated)) local.content.truncate(since);
    if (has_flag(file, File::has_mode_from_creation)) local.mode_origin.create(file.asked_mode);
    if (has_flag(file, File::has_mode_from_chmod)) local.mode_origin.chmod();
    local.base_attributes = file.base_attributes;
    if (has_flag(file, File::is_touched)) local.source.touch();
    if (has_flag(file, File::is_unpacked)) local.source.unpack();
    if (has_flag(file, File::ever_flushed)) local.flushes.arrive();
    if (has_flag(file, File::is_lossy)) local.flushes.begin_lossy_flush();
    if (has_flag(file, File::is_mode_widened)) local.access.widen_mode();
  }

  static void restore_directory(view::Directory& directory, const journal::Directory& record) {
    using journal::Directory;
    directory.mode = record.mode;
    directory.owner = record.owner;
    directory.group = record.group;
    directory.atime = record.atime;
    directory.mtime = directory.ctime = record.mtime;
    directory.has_movers_changes = has_flag(record, Directory::has_movers_changes);
    directory.unknown_acl = has_flag(record, Directory::has_default_acl);
    if (has_flag(record, Directory::has_own_times)) directory.times.change();
    if (directory.times.are_own() && !has_flag(record, Directory::has_dirty_times)) directory.times.flush();
    if (has_flag(record, Directory::is_mode_widened)) directory.base_mode.widen();
    has_flag(record, Directory::is_changed) ? directory.pack.change() : directory.pack.forget_changes();
    if (has_flag(record, Directory::is_being_packed)) directory.pack.begin_pack();
    if (!has_flag(record, Directory::has_archive)) return;
    directory.pack.gain_archive();
    if (has_flag(record, Directory::is_incomplete)) directory.pack.lose_member();
    if (has_flag(record, Directory::is_sealed)) directory.pack.seal();
  }

  void add_temporary(Transaction& tx, const journal::Temporary& record) {
    if (!entries_.contains(record.directory)) return;
    view::Temporary& temporary = tx.edit(view::add_temporary(tx, entries_.at(record.directory), record.id));
    temporary.lock_holder = record.lock_holder;
    temporary.lock_key = record.lock_key;
    if (!entries_.contains(record.target)) return;
    temporary.target = entries_.at(record.target);
    temporary.version = version_from(record.version);
    // Version 1 did not say which kind of change was in doubt.
    if (tx[temporary.target.ref].change.in_doubt()) tx.edit(temporary.target.ref).change.begin_rename();
  }

  // What giving a name to a file would have changed again.
  bool finish() {
    using journal::Run;
    Transaction tx{table_};
    for (const auto& [id, placed] : locals_) {
      restore_file(tx.edit(placed.local.ref), stored_.files.at(id));
      tx.yield();
    }
    for (const auto& [id, record] : stored_.directories) {
      if (entries_.contains(id)) restore_directory(view::edit_directory(tx, entries_.at(id).ref), record);
      tx.yield();
    }
    for (const journal::Temporary& record : stored_.temporaries) {
      if (!tx.admit()) return false;
      add_temporary(tx, record);
      tx.yield();
    }
    size_t slot = view::NameLockState::kMoverSlot;
    for (const journal::Rename& rename : stored_.renames) {
      const auto is_free = [&](uint32_t id) {
        return entries_.contains(id) && !tx[entries_.at(id).ref].lock.is_held();
      };
      if (is_free(rename.source) && is_free(rename.target) && rename.source != rename.target &&
          ++slot < table_.header().client_slots.size())
        view::record_abandoned_rename(tx, slot, entries_.at(rename.source).ref, entries_.at(rename.target).ref);
      tx.commit();
    }
    const Run& run = stored_.run;
    view::State& state = tx.edit_state();
    state.advance_to(has_flag(run, Run::is_over) ? view::Phase::over : view::Phase::ending);
    state.packing = has_flag(run, Run::has_cleared_packs)   ? view::Packing::over
                    : has_flag(run, Run::is_clearing_packs) ? view::Packing::clearing_up
                                                            : view::Packing::on;
    state.pass_through_unsynced = has_flag(run, Run::has_unsynced_pass_through);
    state.has_untracked_writes = has_flag(run, Run::has_untracked_writes);
    state.last_heir = has_flag(run, Run::has_heirs) ? table_.header().last_serial.load() : 0;
    state.journal_lacks_records |= stored_.is_damaged;
    if (has_flag(run, Run::is_suspect)) state.integrity.doubt();
    if (has_flag(run, Run::has_lost_files) || stored_.is_damaged) state.integrity.lose_files();
    if (run.abandoned_at != 0) {
      state.floor_since = order_.time_of(run.abandoned_since);
      state.floor = order_.time_of(run.abandoned_at);
    }
    // Which files never reached the base is not stored, so what any removed file held may be in a later one.
    state.files_never_sent = 1;
    return true;
  }

  StoredRun& stored_;
  view::Table& table_;
  ChangeOrder order_;
  std::vector<std::map<uint32_t, std::string>> found_;  // each tier's files, and then the placeholders
  std::map<uint32_t, Handle<Entry>> entries_;
  std::map<uint32_t, PlacedFile> locals_;
};

}  // namespace

int rebuild_table(StoredRun& stored, view::Table& table) {
  const std::string& directory = stored.manifest.directories[0];
  const std::string draft = directory + "/rebuilt";
  const auto in = [](std::string place, std::string_view name) { return place.append(name); };
  const auto install = [&](std::string_view name) {
    return sys::status(SYS_renameat, AT_FDCWD, in(draft, name).c_str(), AT_FDCWD, in(directory, name).c_str());
  };
  remove_run({draft});
  view::Table fresh;
  int error = sys::mkdir(AT_FDCWD, draft.c_str(), 0700);
  if (error == 0) error = fresh.create(draft, std::bit_ceil(static_cast<uint32_t>(stored.names.size() / 2 + 1024)));
  if (error == 0 && !apply_manifest(stored.manifest, fresh)) error = -ENOSPC;
  if (error == 0) {
    fresh.seal();
    Rebuilder rebuilder{stored, fresh};
    error = rebuilder.build() ? stored.manifest.write(directory) : -ENOSPC;
    if (stored.is_damaged)
      write_down_names(directory, stored, [&](uint32_t name) { return rebuilder.has_placed(name); });
    // What is left of damaged records may still help someone who looks by hand.
    for (const std::string_view name : {view::kJournalName, view::kTableName}) {
      if (stored.is_damaged)
        sys::call(SYS_linkat, AT_FDCWD, in(directory, name).c_str(), AT_FDCWD,
                  (in(directory, name) + ".damaged").c_str(), 0);
    }
    // No table may be found while the files' names change, but one of version 1 is needed until there is a journal.
    const auto remove_table = [&] { sys::unlink(AT_FDCWD, in(directory, view::kTableName).c_str()); };
    struct stat status {};
    if (error == 0 && sys::stat(AT_FDCWD, in(directory, view::kJournalName).c_str(), status) == 0) remove_table();
    if (error == 0) error = install(view::kJournalName);
    if (error == 0) remove_table();
    if (error == 0) error = rebuilder.rename_files();
    if (error == 0) error = install(view::kTableName);
  }
  fresh.detach();
  remove_run({draft});
  return error != 0 ? error : table.attach(directory);
}

std::map<uint32_t, std::string> files_by_id(const std::string& directory) {
  std::map<uint32_t, std::string> files;
  for (const std::string& name : list_directory(directory)) {
    std::string_view rest = name;
    take_number(rest, 16);
    if (!rest.starts_with('-')) continue;
    rest.remove_prefix(1);
    if (const auto id = static_cast<uint32_t>(take_number(rest, 16)); rest.empty()) files[id] = name;
  }
  return files;
}

}  // namespace sea::run
