#include "view/operations/attributes.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "table/inode_map.h"
#include "view/base_attributes.h"
#include "view/clients.h"
#include "view/migration/descriptor_swap.h"
#include "view/name_locks.h"
#include "view/operations/create.h"
#include "view/operations/updates.h"
#include "view/packs.h"
#include "view/peers.h"
#include "view/read_cache.h"
#include "view/resolve/base_path.h"
#include "view/space.h"
#include "view/usage.h"
#include "view/wiped_tier.h"

namespace sea::view {
namespace {

int check_exists(const Location& at) {
  if (at.node.kind == Kind::none) return -ENOENT;
  return at.trailing_slash && at.node.kind != Kind::directory ? -ENOTDIR : 0;
}

template <class Use>
Result inspect_in_tier(Location& at, const Use& use) {
  const Table& table = at.table;
  const long result = use(tier_path(at).c_str());
  if (!at.table.read([&] { return table.alive(at.node.local) && table[at.node.local.ref].tier == at.node.tier; }))
    return kRetry;
  return result == -ENOENT ? fall_back_to_base(at) : result;
}

// Why a tier should not even try to store this attribute, or 0.
Result check_attribute(Table& table, Handle<Entry> entry, const char* attribute) {
  if (attribute == nullptr) return 0;
  const std::optional<bool> is_supported = base_supports(table, entry, attribute);
  if (!is_supported) return std::string_view{attribute} == "security.selinux" ? 0 : kUseBase;
  return !*is_supported ? -EOPNOTSUPP : is_base_attribute(attribute) ? kUseBase : 0;
}

bool changes_mode(const Alteration& alteration) {
  return alteration.sets_mode || (alteration.attribute != nullptr && is_posix_acl(alteration.attribute));
}

// For an attribute that only the base can hold, and that can wait for the next flush.
Result keep_for_base(Table& table, Handle<Local> local, const Alteration& alteration) {
  const Local before = table.read([&] { return table[local.ref]; });
  uint32_t position = before.base_attributes;
  if (!alteration.value || !is_base_attribute(alteration.attribute) || before.kind != Kind::file ||
      !store_base_attribute(table, position, alteration.attribute, *alteration.value))
    return kUseBase;
  Transaction tx{table};
  if (!table.alive(local) || !tx[local.ref].access.is_still() ||
      tx[local.ref].base_attributes != before.base_attributes)
    return kRetry;
  mark_dirty(tx, local.ref, Change::data);  // only a new copy is given them
  Local& changed = tx.edit(local.ref);
  changed.base_attributes = position;
  changed.relinked_at = sys::file_time();
  if (std::string_view{alteration.attribute} != kLayout) changed.mode_origin.set_acl();
  return 0;
}

// Adds to the `filled` bytes of an answer, or only counts if the caller has no buffer.
Result append_to_answer(const AttributeQuery& query, Result filled, std::string_view more) {
  if (!filled.succeeded()) return filled;
  const auto start = static_cast<size_t>(filled.answer_or(0));
  if (query.size != 0 && start + more.size() > query.size) return -ERANGE;
  if (query.size != 0) std::copy(more.begin(), more.end(), query.buffer + start);
  return static_cast<long>(start + more.size());
}

Result checked_for_tier(const Alteration& alteration, long result) {
  return alteration.attribute != nullptr && (result == -EOPNOTSUPP || result == -ENOSPC) ? kUseBase : result;
}

// The change is made with no lock, so the mover may move or evict the file meanwhile. It is then made again.
Result alter_in_tier(Table& table, Handle<Local> local, const Alteration& alteration,
                     FunctionRef<long(const char*)> apply) {
  const SignalsHeld signals;
  const Local before = table.read([&] { return table[local.ref]; });
  const auto mark = [&](Transaction& tx, bool is_wanted) {
    const Local& now = tx[local.ref];
    const bool undisturbed = table.alive(local) && now.access.is_still() && before.access.is_still() &&
                             now.tier == before.tier && now.access.turn() == before.access.turn();
    if (undisturbed && is_wanted) mark_dirty(tx, local.ref, alteration.change);
    if (undisturbed && is_wanted && changes_mode(alteration)) tx.edit(local.ref).mode_origin.chmod();
    return undisturbed;
  };
  // Marked first as well, or the change would never be flushed if this process died just after making it.
  if (!before.is_dirty() || !before.access.is_still() || alteration.change == Change::truncation ||
      changes_mode(alteration)) {
    if (Transaction tx{table}; !mark(tx, true)) return kRetry;
  }
  const Result result =
      checked_for_tier(alteration, apply(path_in_tier(table, local, before.tier, before.kind).c_str()));
  Transaction tx{table};
  if (mark(tx, result.succeeded())) return result;
  alteration.was_applied |= result.succeeded();
  return kRetry;
}

Result alter_local(Table& table, Handle<Local> local, const Alteration& alteration,
                   FunctionRef<long(const char*)> apply) {
  const Handle<Entry> name = table.read([&] { return table.handle(table[local.ref].first_name); });
  Result result = check_attribute(table, name, alteration.attribute);
  if (result == kUseBase) {
    result = keep_for_base(table, local, alteration);
  } else if (result == 0) {
    result = alter_in_tier(table, local, alteration, apply);
  }
  // A mover that dies in the middle of its work leaves that to the next.
  if (result == kRetry && table.alive(local) && !table[local.ref].access.is_still()) {
    sys::sleep(kMillisecond / 10);
    if (!ensure_mover(table)) return -EIO;
  }
  if (result != kUseBase) return result;
  const Reply reply = flush_and_evict(table, name);
  return reply.error == 0 ? kRetry : reply.stays_local ? -EOPNOTSUPP : reply.error;
}

// Setting or removing an attribute may fail only because an earlier try has done it.
Result unless_repeated(const Alteration& alteration, Result result) {
  return alteration.was_applied && (result == -EEXIST || result == -ENODATA) ? 0 : result;
}

// For an update that could not be settled. Its holders see the change on the local file.
long alter_beside_update(Table& table, Handle<Entry> entry, const Alteration& alteration,
                         FunctionRef<long(const char*)> apply) {
  BasePath path{table, entry};
  const long result = path.error() != 0 ? path.error() : apply(path.whole());
  const Handle<Local> local = table.read([&] { return table.handle(table[entry.ref].local); });
  if (result >= 0 && local && (alteration.change != Change::truncation || table[local.ref].source.is_patching()))
    alter_in_tier(table, local, alteration, apply);
  return result;
}

void record_times(Directory& directory, const timespec* times) {
  const Nanoseconds now = sys::file_time();
  const auto set = [&](Nanoseconds& field, size_t index) {
    if (times == nullptr || times[index].tv_nsec == UTIME_NOW) {
      field = now;
    } else if (times[index].tv_nsec != UTIME_OMIT) {
      field = to_nanoseconds(times[index]);
    }
  };
  set(directory.atime, 0);
  set(directory.mtime, 1);
}

void record_alteration(Transaction& tx, Ref<Entry> entry, const Alteration& alteration) {
  Directory& directory = edit_directory(tx, entry);
  note_change_below(tx, entry);
  if (!directory.times.are_own()) return;
  directory.ctime = sys::file_time();
  if (alteration.sets_times) record_times(directory, alteration.times);
  freeze_times(tx, entry);
}

// Runs under a name lock, so the mover is not making the directory.
Result alter_new_directory(Location& at, NameLocks& locks, const Alteration& alteration,
                           FunctionRef<long(const char*)> apply) {
  const TierPath path = tier_path(at);
  const Result result = checked_for_tier(alteration, apply(path.c_str()));
  struct stat status {};
  if (!result.succeeded() || sys::stat(AT_FDCWD, path.c_str(), status) != 0) return result;
  DefaultAcl acl;
  if (alteration.attribute != nullptr) acl.read(path.c_str());
  Transaction tx{at.table};
  locks.release(tx);
  if (!at.table.alive(at.node.local) || !tx.reserve()) return result;
  record_ownership(tx, at.node.entry.ref, status);
  if (alteration.attribute != nullptr) acl.record(tx, at.node.entry.ref);
  record_alteration(tx, at.node.entry.ref, alteration);
  if (!alteration.sets_times) mark_dirty(tx, at.node.local.ref, Change::metadata);
  if (changes_mode(alteration)) tx.edit(at.node.local.ref).mode_origin.chmod();
  return result;
}

// Runs under a name lock, so the mover is not changing the directory's mode.
Result alter_base_directory(Location& at, const Alteration& alteration, FunctionRef<long(const char*)> apply) {
  Table& table = at.table;
  const Directory before = table.read([&] { return directory_of(table, at.node.entry.ref); });
  struct stat status {};
  int stat_error = -ENOENT;
  const long result = on_base_whole(at, [&](const char* path) {
    if (before.base_mode.is_widened()) sys::chmod(AT_FDCWD, path, before.mode & 07777);
    const long applied = apply(path);
    stat_error = sys::stat(AT_FDCWD, path, status, 0);
    return applied;
  });
  if (result >= 0 && at.node.local) apply(tier_path(at).c_str());  // for those who have the placeholder open
  Transaction tx{table};
  if (!table.alive(at.node.entry) || !tx.reserve()) return result;
  Directory& directory = edit_directory(tx, at.node.entry.ref);
  if (directory.base_mode.is_widened()) directory.base_mode.restore();
  if (stat_error == 0) record_status(tx, at.node.entry.ref, status);
  if (stat_error == 0 && result >= 0) show_stored_ctime(tx, Identity::of(status));
  if (result >= 0) record_alteration(tx, at.node.entry.ref, alteration);
  // Too old to trust, yet not zero, so that a lost search permission counts at once.
  directory.examined_at = 1;
  directory.moved_at = tx.now();
  directory.examined_ctime = -1;
  return result == -ENOENT ? kRecheck : result;
}

Result alter_directory(Location& at, const Alteration& alteration, FunctionRef<long(const char*)> apply) {
  Table& table = at.table;
  const Handle<Entry> entry = at.node.entry;
  if (const int error = unseal(table, entry)) return error;
  Result result = at.node.in_tier ? check_attribute(table, entry, alteration.attribute) : 0;
  if (result == 0) {
    wait_until_unlocked(table, entry);
    NameLocks name_locks{table};
    {
      Transaction tx{table};
      if (!at.still_holds() || tx[entry.ref].lock.is_held() ||
          is_new_directory(table, tx[entry.ref]) != at.node.in_tier)
        return kRetry;
      if (!tx.admit()) return kTableFull;
      name_locks.add(tx, entry.ref);
      // If this process dies before it has recorded the new mode, the mover must ask the base for it.
      if (directory_of(table, entry.ref).examined_at > 1 && !at.node.in_tier)
        edit_directory(tx, entry.ref).examined_at = 1;
    }
    if (!at.node.in_tier) return alter_base_directory(at, alteration, apply);
    result = alter_new_directory(at, name_locks, alteration, apply);
  }
  if (result != kUseBase) return result;
  const int error = require_on_base(table, entry);
  return error != 0 ? error : kRetry;
}

}  // namespace

Result inspect(Location& at, FunctionRef<long(At)> use) {
  if (const int error = check_exists(at)) return error;
  if (at.is_remote()) return inspect_whole(at, [&](const char* path) { return use({AT_FDCWD, path}); });
  if (at.node.in_tier) return inspect_in_tier(at, [&](const char* path) { return use({AT_FDCWD, path}); });
  const long result = on_base(at, use);
  return result == -ENOENT ? kRecheck : result;
}

Result inspect_whole(Location& at, FunctionRef<long(const char*)> use) {
  if (const int error = check_exists(at)) return error;
  // Any plain file gives the right answer about a link's target or extended attributes, and `ls -l` asks for both.
  if (at.is_remote() && at.whereabouts.status.has_attributes == 0)
    return use((at.table.tier_directory(0) << kTableName).c_str());
  // An update has none of its file's extended attributes.
  if (is_update(at) && at.table[at.node.entry.ref].state.is_flushed()) at.node.in_tier = false;
  if (at.node.in_tier) return inspect_in_tier(at, use);
  const long result = on_base_whole(at, use);
  return result == -ENOENT ? kRecheck : result;
}

Result inspect_status(Location& at, FunctionRef<long(At)> use, FunctionRef<long(const struct stat&)> use_known) {
  if (at.is_remote()) return at.trailing_slash ? -ENOTDIR : use_known(remote_status(at));
  if (at.node.kind == Kind::directory) {
    // While the job sees its own times for a directory, only a listing can show what other nodes did there.
    const bool needs_listing = at.table.read([&] {
      const Directory& directory = directory_of(at.table, at.node.entry.ref);
      return directory.times.are_own() && !directory.unlistable &&
             directory.listed_at < at.fresh.at(at.table, at.node.entry.ref).since;
    });
    if (needs_listing && at.fresh.since < at.fresh.call_start) notice_changes(at.table, at.node.entry, at.fresh);
  }
  if (is_update(at) && !update_serves(at, O_PATH)) {
    const Result settled = settle(at);
    return settled == kUseBase ? on_base(at, use) : settled != 0 ? settled : kRetry;
  }
  if (at.node.kind == Kind::file && !at.node.local) note_look(at.table, at.node.entry);
  if (const std::optional<struct stat> status = known_status(at)) return use_known(*status);
  return inspect(at, use);
}

Result check_access(Location& at, int how, FunctionRef<long(At)> check) {
  if (at.read_only && (how & W_OK) != 0 && at.node.kind != Kind::none) return -EROFS;
  if (at.is_remote()) return at.trailing_slash ? -ENOTDIR : check_remote_access(at, how);
  const auto held_mode = at.table.read([&]() -> std::optional<mode_t> {
    const Directory& directory = directory_of(at.table, at.node.entry.ref);
    if (at.node.kind != Kind::directory || !directory.base_mode.is_widened()) return {};
    return directory.mode;
  });
  if (held_mode && (how & ~(*held_mode >> 6) & 7) != 0) return -EACCES;
  const auto movers_access = [&] { return at.table.read([&] { return at.table[at.node.local.ref].access; }); };
  const TierAccess before = movers_access();
  if (before.is_mode_widened() && (how & R_OK) != 0) return -EACCES;
  const Result verdict = inspect(at, [&](At path) -> long {
    const long result = check(path);
    if (result != -EACCES || !at.node.in_tier || at.node.kind != Kind::file || (how & X_OK) == 0) return result;
    // The tier may be mounted noexec, but a program runs from the base.
    struct stat status {};
    const bool executable = sys::stat(path.dir, path.path, status) == 0 &&
                            (status.st_mode & (at.table.settings().user == 0 ? 0111 : S_IXUSR)) != 0;
    return executable ? sys::call(SYS_faccessat, path.dir, path.path, how & ~X_OK) : result;
  });
  return movers_access().turn() == before.turn() ? verdict : kRetry;
}

Result alter(Location& at, const Alteration& alteration, FunctionRef<long(const char*)> apply) {
  if (const int error = check_exists(at)) return error;
  if (at.read_only) return -EROFS;
  if (at.node.kind == Kind::directory)
    return alteration.change == Change::truncation ? -EISDIR : alter_directory(at, alteration, apply);
  if (const Result error = hold(at, Purpose::change)) return error;
  if (const Result error =
          alteration.change == Change::truncation ? release_archive(at.table, at.parent, at.name()) : 0)
    return error;
  if (const Result settled = settle(at))
    return settled == kUseBase ? alter_beside_update(at.table, at.node.entry, alteration, apply) : settled;
  if (const Result error = leave_to_base(at, alteration.change)) return error;
  if (!at.node.local) {
    const Result result = inspect_whole(at, apply);
    if (result.succeeded())
      show_stored_ctime(at.table, at.table.read([&] { return identity_on_base(at.table, at.node.entry.ref); }));
    // An update that another process has begun meanwhile, or is beginning, may show the file as it was.
    bool is_overtaken = false;
    if (result.succeeded() && at.managed && at.table.settings().gathers_changes) {
      Transaction tx{at.table};
      if (at.table.alive(at.node.entry)) ++tx.edit(at.node.entry.ref).link_turn;
      is_overtaken = at.table.alive(at.node.entry) && tx[tx[at.node.entry.ref].local].update;
    }
    alteration.was_applied |= is_overtaken;
    return is_overtaken ? kRetry : unless_repeated(alteration, result);
  }
  const Result result = alter_local(at.table, at.node.local, alteration, apply);
  if (result == kRetry) catch_up(at.table);
  return unless_repeated(alteration, result);
}

long alter_descriptor(Table& table, int fd, const Alteration& alteration, FunctionRef<long(const char*)> by_path,
                      FunctionRef<long()> by_descriptor) {
  if (struct statfs mount{};
      table.is_in_container() && sys::call(SYS_fstatfs, fd, &mount) == 0 && (mount.f_flags & ST_RDONLY) != 0)
    return by_descriptor();
  if (const Handle<Entry> entry = settle(table, fd, DescriptorUse::metadata))
    return alter_beside_update(table, entry, alteration, by_path);
  leave_to_base(table, fd, alteration.change);
  for (;;) {
    catch_up(table);
    struct stat status {};
    if (sys::fstat(fd, status) != 0 || table.state().phase == Phase::over) return by_descriptor();
    if (has_peers(table) && name_of_copy(table, Identity::of(status))) {
      return with_location(table, {AT_FDCWD, descriptor_path(fd).c_str()}, Follow::yes,
                           [&](Location& at) { return at.managed ? alter(at, alteration, by_path) : -ESTALE; });
    }
    if (S_ISDIR(status.st_mode)) {
      return with_location(table, {fd, kItself.data()}, Follow::yes,
                           [&](Location& at) { return at.managed ? alter(at, alteration, by_path) : by_descriptor(); });
    }
    const Handle<Local> local = find_local(table, Identity::of(status));
    if (!local || table[local.ref].source.is_cache()) {
      const long result = by_descriptor();
      if (result >= 0) show_stored_ctime(table, Identity::of(status));
      return unless_repeated(alteration, result).answer_or(-EIO);
    }
    const Result result = alter_local(table, local, alteration, [&](const char*) { return by_descriptor(); });
    if (result != kRetry) return unless_repeated(alteration, result).answer_or(-EIO);
  }
}

long truncate_descriptor(Table& table, int fd, int64_t size, FunctionRef<long()> truncate) {
  if (const Handle<Entry> entry = settle(table, fd, DescriptorUse::resize)) {
    return alter_beside_update(table, entry, {.change = Change::truncation},
                               [&](const char* path) { return sys::call(SYS_truncate, path, size); });
  }
  struct stat status {};
  const bool shrinks = tier_of_descriptor(table, fd, status) >= 0 && size < status.st_size;
  const Handle<Local> local = shrinks ? find_local(table, Identity::of(status)) : Handle<Local>{};
  if (!local || (sys::fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY) return truncate();
  if (Transaction tx{table}; table.alive(local)) mark_dirty(tx, local.ref, Change::truncation);
  const long result = truncate();
  end_truncation(table, local);
  return result;
}

void end_truncation(Table& table, Handle<Local> local) {
  if (Transaction tx{table}; table.alive(local)) tx.edit(local.ref).content.end_truncation();
}

Result as_the_base_would(Table& table, Handle<Entry> entry, const AttributeQuery& query, Result result) {
  const uint32_t kept = table.read([&] { return table[table[entry.ref].local].base_attributes; });
  if (query.name == nullptr) {
    for_each_base_attribute(table, kept, [&](const char* name, std::string_view) {
      result = append_to_answer(query, result == -EOPNOTSUPP ? 0 : result, {name, strlen(name) + 1});
    });
    return result;
  }
  const std::optional<bool> is_supported =
      result == -EOPNOTSUPP || result == -ENODATA ? base_supports(table, entry, query.name) : std::nullopt;
  if (!is_supported) return result;
  if (!*is_supported || !is_base_attribute(query.name)) return *is_supported ? -ENODATA : -EOPNOTSUPP;
  result = kUseBase;
  for_each_base_attribute(table, kept, [&](const char* name, std::string_view value) {
    if (std::string_view{name} == query.name) result = append_to_answer(query, 0, value);
  });
  if (result != kUseBase) return result;
  // Only the base knows what it gives a new file.
  const bool is_directory = table.read([&] { return is_live_directory(table, entry); });
  return (is_directory ? require_on_base(table, entry) : flush_and_evict(table, entry).error) == 0 ? kRetry : -ENODATA;
}

Handle<Entry> nearest_on_base(Table& table, Handle<Entry> entry) {
  return table.read([&] {
    Ref<Entry> at = table.alive(entry) ? entry.ref : table.settings().bases[0].root.ref;
    for (int step = 0; table[at].parent && table[at].on_base != Kind::directory && step < kLongestChain; ++step)
      at = table[at].parent;
    return table.handle(at);
  });
}

Handle<Entry> entry_of_descriptor(Table& table, int fd) {
  struct stat status {};
  const Handle<Local> local = sys::fstat(fd, status) == 0 ? find_local(table, Identity::of(status)) : Handle<Local>{};
  if (!local) return {};
  return table.read([&] { return table.alive(local) ? table.handle(table[local.ref].first_name) : Handle<Entry>{}; });
}

void hurry(Table& table, int fd) {
  struct stat status {};
  const Handle<Local> local = sys::fstat(fd, status) == 0 ? find_local(table, Identity::of(status)) : Handle<Local>{};
  if (!local || table.read([&] { return table[local.ref].content.is_urgent() || !table[local.ref].is_dirty(); }))
    return;
  Transaction tx{table};
  if (!table.alive(local) || !tx[local.ref].is_dirty()) return;
  tx.edit(local.ref).content.hurry();
  post_event(tx, local.ref);
}

}  // namespace sea::view
