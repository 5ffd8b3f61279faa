#include "view/operations/create.h"

#include <csignal>
#include <cstdio>

#include "table/inode_map.h"
#include "view/clients.h"
#include "view/resolve/base_path.h"
#include "view/space.h"
#include "view/usage.h"

namespace sea::view {
namespace {

constexpr int kNoRoom = -5004;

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
  return entry.removed && (kind == Kind::directory || entry.directory || entry.on_base == Kind::directory);
}

void describe_new_directory(Transaction& tx, Ref<Entry> entry, const struct stat& status, const char* path) {
  const Directory parent = directory_of(tx.table(), tx[entry].parent);
  record_ownership(tx, entry, status);
  if (parent.default_acl.size != 0) record_default_acl(tx, entry, path);
  Directory& directory = edit_directory(tx, entry);
  directory.device = parent.device;
  directory.links = parent.links >= 2 ? 2 : 1;
  directory.examined_at = tx.now();
  directory.atime = directory.mtime = directory.ctime = to_nanoseconds(status.st_mtim);
  freeze_times(tx, entry);
}

void record_new_local(Transaction& tx, Location& at, const NewLocal& wanted, Handle<Local> handle,
                      const struct stat& status) {
  const Table& table = tx.table();
  Local& local = tx.edit(handle.ref);
  local.real = Identity::of(status);
  local.shown = {directory_of(table, at.parent.ref).device, invent_inode(table, handle.serial)};
  if (wanted.replaces != nullptr) local.shown.inode = shown_inode(table, Identity::of(*wanted.replaces));
  edit_mapping(tx, local.real).local = handle.ref;

  const Ref<Entry> entry = find_or_add(tx, at.parent.ref, at.name());
  if (!tx[entry].may_be_on_base()) tx.edit(entry).checked_at = std::min(at.node.as_of, tx.now());
  if (wanted.replaces != nullptr && tx[entry].ours) shrink_footprint(tx, wanted.replaces->st_size);
  attach_local(tx, entry, handle.ref);
  local.tentative = wanted.tentative && !tx[entry].may_be_on_base();
  State& state = tx.edit_state();
  ++state.locals;
  if (wanted.kind == Kind::file) ++state.files_created;
  if (wanted.replaces != nullptr) {
    freeze_times(tx, at.parent.ref);
  } else {
    touch_directory(tx, at.parent.ref, wanted.kind == Kind::directory ? 1 : 0);
  }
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

// `busy` is set if the name has a name lock or a tombstone that must go first.
long try_create_local(Location& at, const NewLocal& wanted, FunctionRef<long(const char*)> make, Handle<Entry>& busy) {
  Table& table = at.table;
  Transaction tx{table};
  if (!at.still_holds()) return kRetry;
  // A directory above may be on its way out of the base.
  if ((busy = table.handle(locked_ancestor(table, at.parent.ref)))) return kRetry;
  const Ref<Entry> existing = find(table, at.parent.ref, at.name());
  if (tx[existing].lock_name != 0 || must_clear_first(tx[existing], wanted.kind)) {
    busy = table.handle(existing);
    return kRetry;
  }
  if (table.state().phase == Phase::over || (table.state().writes_through() && !wanted.existing_tier)) return kGoDirect;
  if (wanted.replaces != nullptr && tx[existing].opened) return kGoDirect;
  if (!tx.admit()) return kNoRoom;

  if (table.alive(table.state().last_written)) measure(tx, table.state().last_written.ref);
  const auto tier = wanted.existing_tier        ? wanted.existing_tier
                    : wanted.kind == Kind::file ? tier_for_new_file(table, decision_at(table, at.parent.ref, at.name()))
                                                : uint8_t{0};
  if (!tier) return kNoRoom;
  const Handle<Local> handle{tx.allocate<Local>(), table.new_serial()};
  const TierPath path = path_in_tier(table, handle, *tier, wanted.kind);
  const long result = make(path.c_str());
  struct stat status {};
  const bool made = result >= 0 &&
                    (wanted.replaces != nullptr ? take_over(path.c_str(), *wanted.replaces)
                     : wanted.existing_tier     ? true
                                                : inherit(table, directory_of(table, at.parent.ref), path.c_str(),
                                                          wanted.kind, wanted.mode)) &&
                    sys::stat(AT_FDCWD, path.c_str(), status) == 0;
  if (!made) {
    tx.release(handle.ref);
    if (result >= 0) tx.delete_later(handle, *tier, wanted.kind);
    if (result >= 0 && wanted.kind == Kind::file && !wanted.existing_tier) sys::close(static_cast<int>(result));
    // Whatever else is wrong with the tier, the base can still give the right answer.
    return result == -EMFILE || (result < 0 && wanted.existing_tier) ? result : kGoDirect;
  }
  Local& local = tx.edit(handle.ref);
  local.serial = handle.serial;
  local.kind = wanted.kind;
  local.tier = *tier;
  record_new_local(tx, at, wanted, handle, status);
  if (wanted.kind == Kind::directory) describe_new_directory(tx, local.first_name, status, path.c_str());
  if (wanted.kind == Kind::file) tx.edit_state().last_written = handle;
  return result;
}

int make_way(Table& table, Handle<Entry> entry) {
  wait_until_unlocked(table, entry);
  const bool tombstone = table.read([&] { return table.alive(entry) && table[entry.ref].removed; });
  const int error = tombstone ? ask(table, RequestType::clear, entry) : 0;
  return error != 0 ? error : kRetry;
}

// The base can give out an inode number again before the mover has recorded that it removed the last user.
void forget_last_use(Transaction& tx, Identity real) {
  const Ref<InodeMapping> mapping = find_mapping(tx.table(), real);
  if (!mapping || tx[mapping].local) return;
  tx.edit(mapping).unlinked = false;
  if (tx[mapping].stored_mtime != 0) remove_mapping(tx, real);
}

// The supervisor would notice within moments, but the job's next file should not have to wait for that.
bool unintercepted_seem_gone(const Table& table) {
  if (table.state().phase != Phase::caching) return false;
  const auto& unintercepted = table.header().unintercepted;
  for (size_t index = 0; index < table.state().unintercepted; ++index) {
    if (index >= unintercepted.size() || unintercepted[index] < 0 ||
        sys::call(SYS_kill, unintercepted[index], 0) != -ESRCH)
      return false;
  }
  return true;
}

}  // namespace

bool inherit(const Table& table, const Directory& parent, const char* path, Kind kind, mode_t mode) {
  const bool sets_group = (parent.mode & S_ISGID) != 0;
  if (sets_group && !set_group(path, parent.group, kind)) return false;
  if (kind == Kind::symlink) return true;
  if (parent.large_acl) return false;
  const std::string_view acl = table[parent.default_acl];
  const mode_t passed_down = sets_group && kind == Kind::directory ? S_ISGID : 0;
  if (acl.empty() && passed_down == 0) return true;

  // A default ACL takes the umask's place: it becomes the access ACL, cut down to the mode asked for.
  if (!acl.empty() && set_attribute(path, kAccessAcl, acl) != 0) return false;
  if (!acl.empty() && kind == Kind::directory && set_attribute(path, kDefaultAcl, acl) != 0) return false;
  struct stat status {};
  return sys::stat(AT_FDCWD, path, status, 0) == 0 &&
         sys::chmod(AT_FDCWD, path, (status.st_mode & (mode | 07000) & 07777) | passed_down) == 0;
}

long create_local(Location& at, const NewLocal& wanted, FunctionRef<long(const char*)> make) {
  for (bool asked = false;; asked = true) {
    Handle<Entry> busy;
    const long result = try_create_local(at, wanted, make, busy);
    if (busy) return make_way(at.table, busy);
    if (result != kNoRoom) return result;
    if (asked || ask(at.table, RequestType::make_room) != 0) return kGoDirect;
  }
}

Ref<Entry> adopt_local(Transaction& tx, Ref<Entry> directory, std::string_view name, Kind kind, uint8_t tier,
                       const char* path) {
  Table& table = tx.table();
  const Handle<Local> handle{tx.allocate<Local>(), table.new_serial()};
  const TierPath place = path_in_tier(table, handle, tier, kind);
  struct stat status {};
  // A directory that nobody may write cannot move, since its ".." changes.
  const bool is_locked =
      sys::stat(AT_FDCWD, path, status) == 0 && S_ISDIR(status.st_mode) && (status.st_mode & S_IWUSR) == 0;
  if (is_locked) sys::chmod(AT_FDCWD, path, (status.st_mode & 07777) | S_IWUSR);
  if (::rename(path, place.c_str()) != 0) {
    tx.release(handle.ref);
    return {};
  }
  if (is_locked) sys::chmod(AT_FDCWD, place.c_str(), status.st_mode & 07777);
  Local& local = tx.edit(handle.ref);
  local.serial = handle.serial;
  local.kind = kind;
  local.tier = tier;
  local.travelled = true;
  local.real = Identity::of(status);
  local.shown = {directory_of(table, directory).device, invent_inode(table, handle.serial)};
  edit_mapping(tx, local.real).local = handle.ref;
  const Ref<Entry> entry = find_or_add(tx, directory, name);
  tx.edit(entry).checked_at = tx.now();
  attach_local(tx, entry, handle.ref);
  ++tx.edit_state().locals;
  local.unpacked = tx.edit(entry).kept = true;
  if (kind == Kind::file) charge(tx, handle.ref, status);
  if (kind != Kind::directory) return entry;
  describe_new_directory(tx, entry, status, place.c_str());
  record_default_acl(tx, entry, place.c_str());
  if (directory_of(table, directory).links >= 2) ++edit_directory(tx, directory).links;
  return entry;
}

long create_on_base(Location& at, FunctionRef<long(At)> make) {
  Table& table = at.table;
  if (const int error = require_on_base(table, at.parent)) return error;
  Handle<Entry> entry;
  {
    NameLocks name_locks{table};
    bool locked = false;
    {
      Transaction tx{table};
      if (!at.still_holds()) return kRetry;
      if (!tx.admit()) return kTableFull;
      entry = table.handle(find_or_add(tx, at.parent.ref, at.name()));
      locked = tx[entry.ref].lock_name == 0 && !tx[entry.ref].removed;
      if (locked) name_locks.add(tx, entry.ref);
    }
    if (locked) {
      const BasePath path{table, entry};
      const long result = path.error() != 0 ? path.error() : make(path.at());
      struct stat status {};
      const bool exists = (result >= 0 || result == -EEXIST) && sys::stat(path.at().dir, path.at().path, status) == 0;
      Transaction tx{table};
      name_locks.release(tx);
      if (exists && table.alive(entry) && tx.reserve()) {
        if (result >= 0 && (status.st_nlink == 1 || S_ISDIR(status.st_mode))) forget_last_use(tx, Identity::of(status));
        record_status(tx, entry.ref, status);
        Entry& made = tx.edit(entry.ref);
        made.ours = result >= 0;
        if (S_ISREG(status.st_mode)) mark_written_in_place(tx, entry.ref);
        if (result >= 0) touch_directory(tx, made.parent, S_ISDIR(status.st_mode) ? 1 : 0);
        if (result >= 0 && made.opened) ++tx.edit_state().files_written_through;
      }
      return result == -ENOENT ? kRecheck : result;
    }
  }
  return make_way(table, entry);
}

int check_new_name(Location& at, bool is_directory) {
  if (at.node.kind != Kind::none) return -EEXIST;
  if (at.trailing_slash && !is_directory) return -ENOENT;
  if (at.read_only) return -EROFS;
  return check_writable(at.table, at.parent, at.fresh);
}

Action action_at(const Location& at) {
  return at.table.read([&] { return action_at(at.table, at.parent.ref, at.name()); });
}

bool may_be_shared(const Location& at) { return at.table.settings().spans_nodes != 0 && !stays_local(action_at(at)); }

bool is_direct(const Location& at) {
  const Table& table = at.table;
  if (table.state().writes_through() && unintercepted_seem_gone(table))
    ask(at.table, RequestType::review_unintercepted);
  return table.state().writes_through() || (table.settings().has_direct_rule != 0 && action_at(at) == Action::direct);
}

int require_on_base(Table& table, Handle<Entry> directory) {
  const bool is_new =
      table.read([&] { return table.alive(directory) && is_new_directory(table, table[directory.ref]); });
  return is_new ? ask(table, RequestType::make_directory, directory) : 0;
}

void pass_on(const Location& at) {
  Table& table = at.table;
  const Handle<Entry> entry = table.read([&] { return table.handle(find(table, at.parent.ref, at.name())); });
  if (entry) ask(table, RequestType::flush_and_evict, entry);
}

}  // namespace sea::view
