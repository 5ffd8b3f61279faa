#include "view/operations/create.h"

#include <csignal>
#include <cstdio>

#include "table/areas.h"
#include "table/inode_map.h"
#include "view/base_locks.h"
#include "view/clients.h"
#include "view/name_locks.h"
#include "view/peers.h"
#include "view/resolve/base_path.h"
#include "view/space.h"
#include "view/usage.h"
#include "view/watches.h"

namespace sea::view {
namespace {

int set_attribute(const char* path, const char* name, std::string_view value) {
  return sys::status(SYS_setxattr, path, name, value.data(), value.size(), 0);
}

bool set_group(const char* path, gid_t group, Kind kind) {
  return sys::call(SYS_fchownat, AT_FDCWD, path, -1, group, kind == Kind::symlink ? AT_SYMLINK_NOFOLLOW : 0) == 0;
}

bool take_over(const char* path, const struct stat& old) {
  return set_group(path, old.st_gid, Kind::file) && sys::chmod(AT_FDCWD, path, old.st_mode & 07777) == 0;
}

// A tombstone can stay under a file, which will replace it in one step. It cannot where a directory is concerned.
bool must_clear_first(const Entry& entry, Kind kind) {
  return entry.state.is_tombstone() && (kind == Kind::directory || entry.directory || entry.on_base == Kind::directory);
}

void describe_new_directory(Transaction& tx, Ref<Entry> entry, const struct stat& status, const DefaultAcl& acl) {
  const Directory parent = directory_of(tx.table(), tx[entry].parent);
  record_ownership(tx, entry, status);
  acl.record(tx, entry);
  Directory& directory = edit_directory(tx, entry);
  directory.device = parent.device;
  directory.links = parent.links >= 2 ? 2 : 1;
  directory.size = kDirectorySize;
  directory.examined_at = directory.moved_at = tx.now();
  directory.atime = directory.mtime = directory.ctime = to_nanoseconds(status.st_mtim);
  freeze_times(tx, entry);
}

// A file's name in its tier comes from its record, so the record is reserved first. If this process dies before the
// file has a name in the view, both are merely unused until the run ends.
Handle<Local> reserve_local(Transaction& tx) {
  const Ref<Local> ref = tx.allocate<Local>();
  return {ref, tx.edit(ref).serial = tx.table().new_serial()};
}

void describe_local(Transaction& tx, const TierFile& file, Ref<Entry> directory, const struct stat& status) {
  Local& local = tx.edit(file.local.ref);
  local.kind = file.kind;
  local.tier = file.tier;
  local.shown = {directory_of(tx.table(), directory).device, invent_inode(tx.table(), file.local.serial)};
  map_local(tx, file.local.ref, Identity::of(status));
  ++tx.edit_state().locals;
}

Ref<Entry> record_new_local(Transaction& tx, Location& at, const NewLocal& wanted, const TierFile& file,
                            const struct stat& status) {
  const Ref<Local> local = file.local.ref;
  describe_local(tx, file, at.parent.ref, status);
  if (wanted.replaces != nullptr)
    tx.edit(local).shown = {wanted.replaces->st_dev, shown_inode(tx.table(), Identity::of(*wanted.replaces))};
  const Ref<Entry> entry = find_or_add(tx, at.parent.ref, at.name());
  if (!tx[entry].may_be_on_base()) tx.edit(entry).checked_at = std::min(at.node.as_of, tx.now());
  const auto begin_gathering = [&] {
    begin_update(tx, local, wanted.gathers == Gathers::appends ? std::optional{status.st_size} : std::nullopt);
  };
  if (wanted.gathers != Gathers::nothing && wanted.replaces != nullptr) {
    begin_gathering();
    attach_update(tx, entry, local);
    charge(tx, local, status);
    return entry;
  }
  if (wanted.replaces != nullptr && tx[entry].origin.is_created()) shrink_footprint(tx, wanted.replaces->st_size);
  attach_local(tx, entry, local);
  if (wanted.gathers != Gathers::nothing) begin_gathering();
  if (wanted.is_touched && !tx[entry].may_be_on_base()) tx.edit(local).source.touch();
  if (wanted.is_exclusive) tx.edit(local).writes.create_exclusively();
  if (wanted.replaces == nullptr && !wanted.existing_tier) tx.edit(local).mode_origin.create(wanted.mode);
  tx.edit(local).base_attributes = wanted.base_attributes;
  State& state = tx.edit_state();
  if (wanted.kind == Kind::file) state.last_written = file.local;
  if (wanted.kind == Kind::file) ++state.files_created;
  if (wanted.replaces != nullptr) {
    freeze_times(tx, at.parent.ref);
  } else {
    touch_directory(tx, at.parent.ref, wanted.kind == Kind::directory ? 1 : 0);
  }
  return entry;
}

// The tiers of one level take new files in turn.
uint8_t next_in_level(const Table& table, uint8_t first, int64_t expected_size) {
  const Settings& settings = table.settings();
  if (settings.tiers[first].level == 0) return first;
  size_t end = first + 1;
  while (end < settings.tier_count && settings.tiers[end].level == settings.tiers[first].level) ++end;
  const size_t turn = first + table.state().files_created % (end - first);
  return turn != first && room_in(table, turn) > expected_size ? static_cast<uint8_t>(turn) : first;
}

// One that is expected to fit nowhere starts in the last tier that has any room, since it may not grow that far.
// Unless it would never be saved from there.
std::optional<uint8_t> tier_for_new_file(const Table& table, const Decision& decision) {
  const int64_t expected_size = decision.expected_size;
  std::optional<uint8_t> tier = tier_with_room(table, expected_size);
  if (tier) return next_in_level(table, *tier, expected_size);
  if (decision.action == Action::leave) return {};
  for (size_t index = table.settings().tier_count; !tier && expected_size > 0 && index-- > 0;)
    tier = tier_with_room(table, 0, index);
  return tier;
}

// Why the name cannot be made in a tier now, or 0. `busy` is set if it has a lock or a tombstone that must go first.
Result obstacle_to_creating(Transaction& tx, const Location& at, const NewLocal& wanted, Handle<Entry>& busy) {
  const Table& table = at.table;
  if (!at.still_holds() || at.is_unverified()) return kRetry;
  // A directory above may be on its way out of the base.
  if ((busy = table.handle(locked_ancestor(table, at.parent.ref)))) return kRetry;
  const Ref<Entry> existing = find(table, at.parent.ref, at.name());
  if (tx[existing].lock.is_held() || must_clear_first(tx[existing], wanted.kind)) {
    busy = table.handle(existing);
    return kRetry;
  }
  // A process has died meanwhile in the middle of making this name on the base.
  if (existing && tx[existing].checked_at == 0 && table.state().distrust_before >= at.fresh.call_start &&
      !table.state().writes_through())
    return kRetry;
  if (table.state().phase == Phase::over || (table.state().writes_through() && !wanted.existing_tier)) return kUseBase;
  if (is_watched(at) && !wanted.existing_tier && wanted.replaces == nullptr) return kUseBase;
  if (wanted.replaces != nullptr && tx[existing].use.is_opened()) return kUseBase;
  // Another process may have begun and ended an update of its own meanwhile.
  if (wanted.gathers != Gathers::nothing && wanted.replaces != nullptr &&
      !tx[existing].version.matches(Version::of(*wanted.replaces)))
    return kUseBase;
  // What the job appends must not land on a file that it has removed.
  if (wanted.gathers != Gathers::nothing && wanted.replaces == nullptr && tx[existing].may_be_on_base())
    return kUseBase;
  return tx.admit() ? 0 : kTierFull;
}

// The file is made between two transactions, so that creates run side by side. The second checks all that the first
// did, and the loser of a race for the name throws its file away.
Result try_create_local(Location& at, const NewLocal& wanted, FunctionRef<long(const char*)> make,
                        Handle<Entry>& busy) {
  Table& table = at.table;
  const SignalsHeld signals;
  // A file with no name can be linked only once, so it must not lose.
  std::optional<NameLocks> locks;
  if (wanted.existing_tier) locks.emplace(table);
  Measurements sizes{table};
  sizes.add_last_written();
  Inheritance inheritance;
  Decision decision;
  TierFile file{.kind = wanted.kind};
  {
    Transaction tx{table};
    if (const Result obstacle = obstacle_to_creating(tx, at, wanted, busy)) return obstacle;
    sizes.charge(tx);
    file.local = reserve_local(tx);
    inheritance.read(table, at.parent.ref);
    if (locks) locks->add(tx, find_or_add(tx, at.parent.ref, at.name()));
  }
  if (wanted.kind == Kind::file) decision = table.read([&] { return decision_at(table, at.parent.ref, at.name()); });
  const auto tier = wanted.existing_tier        ? wanted.existing_tier
                    : wanted.kind == Kind::file ? tier_for_new_file(table, decision)
                                                : uint8_t{0};
  file.tier = tier.value_or(0);
  const TierPath path = path_in_tier(table, file.local, file.tier, file.kind);
  const long result = tier ? make(path.c_str()) : -ENOSPC;
  Fd opened{wanted.kind == Kind::file && !wanted.existing_tier ? static_cast<int>(result) : -EBADF};
  struct stat status {};
  const bool made = result >= 0 &&
                    (wanted.replaces != nullptr
                         ? take_over(path.c_str(), *wanted.replaces)
                         : wanted.existing_tier || inheritance.apply(path.c_str(), wanted.kind, wanted.mode)) &&
                    (opened ? sys::fstat(opened.get(), status) : sys::stat(AT_FDCWD, path.c_str(), status)) == 0;

  Transaction tx{table};
  if (locks) locks->release(tx);
  // Whatever else is wrong with the tier, the base can still give the right answer.
  Result obstacle = !tier ? kTierFull : result == -EMFILE || (result < 0 && wanted.existing_tier) ? result : kUseBase;
  if (made && locks) obstacle = at.still_holds() && table.state().phase != Phase::over && tx.reserve() ? 0 : kUseBase;
  if (made && !locks) obstacle = obstacle_to_creating(tx, at, wanted, busy);
  if (obstacle != 0) {
    tx.release(file.local.ref);
    file.has_original = wanted.gathers == Gathers::patches;
    if (result >= 0) unlink_later(tx, file);
    return obstacle;
  }
  const Ref<Entry> entry = record_new_local(tx, at, wanted, file, status);
  if (wanted.kind == Kind::directory) describe_new_directory(tx, entry, status, inheritance.acl());
  return opened ? opened.release() : result;
}

Result make_way(Table& table, Handle<Entry> entry) {
  wait_until_unlocked(table, entry);
  const bool tombstone = table.read([&] { return table.alive(entry) && table[entry.ref].state.is_tombstone(); });
  const int error = tombstone ? ask(table, RequestType::clear, entry) : 0;
  return error != 0 ? error : kRetry;
}

// The base can give out an inode number again before the mover has recorded that it removed the last user.
void forget_last_use(Transaction& tx, Identity real) {
  const Ref<InodeMapping> mapping = find_mapping(tx.table(), real);
  if (!mapping) return;
  tx.edit(mapping).unlinked = false;
  if (tx[mapping].times) remove_mapping(tx, real);
}

// Locks the new name, and the one that it will be a link to. Both are reached by their paths, so no directory above
// may be moving. Null if that cannot be done now, and then `busy` may be what to wait for.
Handle<Entry> lock_for_creating(Transaction& tx, NameLocks& locks, const Location& at, const Location* source,
                                Handle<Entry>& busy) {
  const Table& table = tx.table();
  for (const Location* end : {&at, source}) {
    if (end == nullptr) continue;
    if (!end->still_holds()) return {};
    const Ref<Entry> name = find(table, end->parent.ref, end->name());
    const bool is_taken = tx[name].lock.is_held() || tx[name].state.is_tombstone();
    busy = table.handle(is_taken ? name : locked_ancestor(table, end->parent.ref));
    if (busy || !has_stayed_put(table, end->parent.ref, end->fresh.call_start)) return {};
  }
  if (!tx.admit()) return {};
  const Ref<Entry> entry = find_or_add(tx, at.parent.ref, at.name());
  locks.add(tx, entry);
  if (source != nullptr) locks.add(tx, source->node.entry.ref);
  return table.handle(entry);
}

// `is_ours` is false if another node was first.
void record_creation(Transaction& tx, Ref<Entry> entry, bool is_ours, const struct stat& status, bool may_be_written) {
  if (is_ours && (status.st_nlink == 1 || S_ISDIR(status.st_mode))) forget_last_use(tx, Identity::of(status));
  record_status(tx, entry, status);
  is_ours ? tx.edit(entry).origin.create() : tx.edit(entry).origin.disown();
  if (S_ISREG(status.st_mode)) may_be_written ? mark_written_in_place(tx, entry) : tx.edit(entry).use.open();
  if (!is_ours) return;
  touch_directory(tx, tx[entry].parent, S_ISDIR(status.st_mode) ? 1 : 0);
  if (S_ISREG(status.st_mode)) ++tx.edit_state().files_written_through;
}

// The supervisor would notice within moments, but the job's next file should not have to wait for that.
bool unintercepted_seem_gone(const Table& table) {
  if (table.state().phase != Phase::caching || table.state().passes_through_for_good) return false;
  if (table.is_in_container()) return false;  // whose numbers for processes may be its own
  // Only the latest is looked at, and with no lock, since the mover's review decides.
  return sys::call(SYS_kill, table[table.state().unintercepted].process, 0) == -ESRCH;
}

bool is_written_through(const Location& at) {
  const Table& table = at.table;
  if (table.state().writes_through() && unintercepted_seem_gone(table))
    ask(at.table, RequestType::review_unintercepted);
  return table.state().writes_through() ||
         at.table.read([&] { return is_only_read(table, at.parent.ref, at.name()); }) ||
         (table.settings().has_direct_rule && action_at(at) == Action::direct);
}

}  // namespace

void Inheritance::read(const Table& table, Ref<Entry> directory) {
  const Directory& parent = directory_of(table, directory);
  group_ = (parent.mode & S_ISGID) != 0 ? std::optional{parent.group} : std::nullopt;
  acl_.read(table, parent);
}

bool Inheritance::apply(const char* path, Kind kind, mode_t mode) const {
  if (group_ && !set_group(path, *group_, kind)) return false;
  if (kind == Kind::symlink) return true;
  if (acl_.is_unknown()) return false;
  const std::string_view acl = acl_.bytes();
  const mode_t passed_down = group_ && kind == Kind::directory ? S_ISGID : 0;
  if (acl.empty() && passed_down == 0) return true;

  // A default ACL takes the umask's place: it becomes the access ACL, cut down to the mode asked for.
  if (!acl.empty() && set_attribute(path, kAccessAcl, acl) != 0) return false;
  if (!acl.empty() && kind == Kind::directory && set_attribute(path, kDefaultAcl, acl) != 0) return false;
  struct stat status {};
  return sys::stat(AT_FDCWD, path, status, 0) == 0 &&
         sys::chmod(AT_FDCWD, path, (status.st_mode & (mode | 07000) & 07777) | passed_down) == 0;
}

Result create_local(Location& at, const NewLocal& wanted, FunctionRef<long(const char*)> make) {
  for (bool asked = false;; asked = true) {
    Handle<Entry> busy;
    const Result result = try_create_local(at, wanted, make, busy);
    if (busy) return make_way(at.table, busy);
    if (result != kTierFull) return result;
    if (asked || ask(at.table, RequestType::make_room) != 0) return kUseBase;
  }
}

Handle<Entry> adopt_local(Table& table, Handle<Entry> directory, std::string_view name, Kind kind, uint8_t tier,
                          const char* path, FunctionRef<bool()> is_wanted,
                          FunctionRef<void(Transaction&, Ref<Entry>)> finish) {
  TierFile file{{}, tier, kind};
  if (Transaction tx{table}; tx.admit()) file.local = reserve_local(tx);
  if (!file.local) return {};
  const TierPath place = path_in_tier(table, file.local, tier, kind);
  struct stat status {};
  // A directory that nobody may write cannot move, since its ".." changes.
  const bool is_read_only =
      sys::stat(AT_FDCWD, path, status) == 0 && S_ISDIR(status.st_mode) && (status.st_mode & S_IWUSR) == 0;
  if (is_read_only) sys::chmod(AT_FDCWD, path, (status.st_mode & 07777) | S_IWUSR);
  const bool moved = ::rename(path, place.c_str()) == 0;
  if (is_read_only) sys::chmod(AT_FDCWD, place.c_str(), status.st_mode & 07777);
  DefaultAcl acl;
  if (kind == Kind::directory) acl.read(place.c_str());

  Transaction tx{table};
  if (!moved || !is_live_directory(table, directory) || !tx.reserve() || !is_wanted()) {
    tx.release(file.local.ref);
    unlink_later(tx, file);
    return {};
  }
  describe_local(tx, file, directory.ref, status);
  const Ref<Entry> entry = find_or_add(tx, directory.ref, name);
  tx.edit(entry).checked_at = tx.now();
  attach_local(tx, entry, file.local.ref);
  tx.edit(file.local.ref).flushes.arrive();
  tx.edit(file.local.ref).source.unpack();
  tx.edit(entry).origin.persist();
  if (kind == Kind::file) charge(tx, file.local.ref, status);
  if (kind == Kind::directory) describe_new_directory(tx, entry, status, acl);
  if (kind == Kind::directory && directory_of(table, directory.ref).links >= 2)
    ++edit_directory(tx, directory.ref).links;
  finish(tx, entry);
  return table.handle(entry);
}

Result create_on_base(Location& at, FunctionRef<long(At)> make, const Location* source, bool is_exclusive) {
  Table& table = at.table;
  if (const int error = require_on_base(table, at.parent)) return error;
  Handle<Entry> busy;
  {
    NameLocks locks{table};
    const Handle<Entry> entry = [&] {
      Transaction tx{table};
      return lock_for_creating(tx, locks, at, source, busy);
    }();
    if (entry) {
      const BasePath path{table, entry};
      const long result = path.error() != 0 ? path.error() : make(path.at());
      struct stat status {};
      at.is_guessed = false;
      const Ask who = at.fresh.is_light ? Ask::memory : Ask::client;
      const bool exists = (result >= 0 || result == -EEXIST) && stat_on_base(path.at(), status, who) == 0;
      Transaction tx{table};
      locks.release(tx);
      const Ref<Entry> linked =
          source != nullptr && table.alive(source->node.entry) ? source->node.entry.ref : Ref<Entry>{};
      if (linked) ++tx.edit(linked).link_turn;
      if (linked && result >= 0) show_stored_ctime(tx, identity_on_base(table, linked));
      if (table.alive(entry) && exists && tx.reserve()) {
        record_creation(tx, entry.ref, result >= 0, status, !linked || tx[linked].use.is_written());
        if (!is_exclusive) tx.edit(entry.ref).origin.disown();
      } else if (table.alive(entry) && (result >= 0 || result == -EEXIST || is_in_doubt(result))) {
        forget_outcome(tx, entry.ref);
        tx.edit_state().has_untracked_writes |=
            result >= 0 || result == -EEXIST;  // which the caller may open all the same
      }
      return result == -ENOENT ? kRecheck : result;
    }
  }
  return busy ? make_way(table, busy) : Transaction{table}.admit() ? kRetry : kTableFull;
}

Result check_new_name(Location& at, bool is_directory) {
  if (at.node.kind != Kind::none) return -EEXIST;
  if (at.trailing_slash && !is_directory) return -ENOENT;
  if (at.read_only) return -EROFS;
  if (at.table.settings().has_direct_rule && action_at(at) == Action::direct) expect_guarded_changes(at.table);
  const Result error = check_writable(at.table, at.parent, at.fresh);
  return error != 0 ? error : hold(at, Purpose::create);
}

bool is_made_on_base(const Location& at) {
  return is_written_through(at) || is_watched(at) || (is_side_file(at) && !is_quick_journal(at));
}

Action action_at(const Location& at) {
  return at.table.read([&] { return action_at(at.table, at.parent.ref, at.name()); });
}

bool is_stable_here(const Location& at) {
  return at.table.read([&] { return is_stable(at.table, at.parent.ref, at.name()); });
}

bool may_be_shared(const Location& at) { return at.table.settings().spans_nodes && !stays_local(action_at(at)); }

bool is_direct(const Location& at) { return is_written_through(at) || is_watched(at) || is_side_file(at); }

int flush_before_giving_up(const Location& at) {
  Table& table = at.table;
  const bool is_guarded = table.read([&] { return may_hold_original(table, table[at.node.entry.ref]); });
  return is_guarded && !is_written_through(at) ? ask(table, RequestType::flush_earlier) : 0;
}

int require_on_base(Table& table, Handle<Entry> directory) {
  const bool is_new =
      table.read([&] { return table.alive(directory) && is_new_directory(table, table[directory.ref]); });
  return is_new ? ask(table, RequestType::make_directory, directory) : 0;
}

void pass_on(const Location& at) {
  Table& table = at.table;
  const Handle<Entry> entry = table.read([&] { return table.handle(find(table, at.parent.ref, at.name())); });
  if (entry) flush_and_evict(table, entry);
}

}  // namespace sea::view
