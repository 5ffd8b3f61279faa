#include "view/resolve/metadata_cache.h"

#include <dirent.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "table/areas.h"
#include "table/copies.h"
#include "table/events.h"
#include "table/inode_map.h"
#include "table/temporary_names.h"
#include "view/base_locks.h"
#include "view/borrowed_descriptor.h"
#include "view/name_locks.h"
#include "view/packs.h"
#include "view/peers.h"
#include "view/read_cache.h"
#include "view/resolve/base_path.h"
#include "view/resolve/container.h"
#include "view/resolve/fresh_status.h"
#include "view/usage.h"

namespace sea::view {
namespace {

// A listing is not worth reading, just to answer misses, past this many names.
constexpr uint32_t kLargestHelpfulListing = 50'000;
constexpr size_t kListingBufferBytes = 256 << 10;

struct Observation {
  Kind kind = Kind::none;
  uint8_t type = DT_UNKNOWN;
  Version version;
  Nanoseconds at = 0;
  Nanoseconds ctime = 0;
  mode_t mode = 0;

  static Observation of(const struct stat& status, Nanoseconds at) {
    return {kind_of(status.st_mode),
            static_cast<uint8_t>(IFTODT(status.st_mode)),
            Version::of(status),
            at,
            to_nanoseconds(status.st_ctim),
            status.st_mode};
  }
  [[nodiscard]] bool from_listing() const { return kind != Kind::none && version.size < 0; }
};

// Many file systems can look up a directory that they never list: .snap, .snapshots, .zfs, .lustre, or what a site has
// called it. Other names that begin with a dot are mostly temporary ones, which must not each cost a round trip.
bool may_be_unlisted(const Table& table, Ref<Entry> directory, std::string_view name) {
  const auto is_letter = [](char c) { return c >= 'a' && c <= 'z'; };
  const bool looks_so =
      name.size() > 1 && (name[0] == '.' || name[0] == '~') && std::all_of(name.begin() + 1, name.end(), is_letter);
  return (looks_so || directory_of(table, directory).hides_names) && table[directory].is_preexisting();
}

bool is_flushed_and_clean(const Table& table, const Entry& entry) {
  return entry.state.is_flushed() && !table[entry.local].is_dirty() && !table[entry.local].flushes.is_lossy();
}

// Whether the job's own work decides what is at this name, whatever the base has.
bool overrides_base(const Table& table, const Entry& entry) {
  if (entry.lock.is_held() || entry.change.in_doubt() || entry.state.is_foreign() || entry.state.is_archive())
    return true;
  const Local& local = table[entry.local];
  return entry.local && local.kind != Kind::directory && !is_flushed_and_clean(table, entry);
}

// The base has lost a directory. Drops what is known below it, but for work that has yet to be saved.
bool keep_only_dirty(Transaction& tx, Ref<Entry> directory) {
  const Table& table = tx.table();
  walk_atomically(tx, directory, [&](Ref<Entry> ref) {
    if (ref == directory) return;
    const Entry& entry = tx[ref];
    note_losing_name(tx, ref);
    const bool needed = entry.lock.is_held() || tx[entry.local].is_dirty() || tx[entry.directory].first_child;
    if (!needed) {
      free_entry(tx, ref);
    } else if (kind_in_view(table, entry) != Kind::directory && !entry.lock.is_held()) {
      forget_base(tx, ref);
    }
  });
  return directory_of(table, directory).children > 0;
}

// Whether the job itself may have changed the file, unseen, since its copy was last checked.
bool has_suspect_copy(const Table& table, const Entry& entry) {
  return entry.cache_file && (table.state().passes_through() || entry.checked_at < table.state().distrust_before);
}

void adopt(Transaction& tx, Ref<Entry> ref, const Observation& seen) {
  Entry& entry = tx.edit(ref);
  const Local& copy = tx[entry.cache_file];
  if (!entry.cache_file || copy.source.is_filling()) {
    forget_status(tx, ref);
  } else if (!entry.version.matches(seen.version) || seen.ctime != copy.relinked_at || copy.source.is_doubtful() ||
             (entry.status && seen.mode != tx[entry.status].mode)) {
    // Only the ctime shows a change of contents after which the times were put back. Some clients keep an old one.
    tx.edit(entry.cache_file).source.invalidate();
  }
  if (entry.origin.is_created() && entry.use.is_written() && !entry.local && !entry.state.is_tombstone() &&
      entry.version.size >= 0 && seen.version.size >= 0)
    grow_footprint(tx, seen.version.size - entry.version.size);
  entry.on_base = seen.kind;
  if (seen.kind != Kind::none) entry.listed_type = seen.type & 0xf;
  entry.version = seen.version;
  // Without a type, a listing has only shown that the name exists.
  entry.checked_at = seen.kind != Kind::none && seen.type == DT_UNKNOWN ? 0 : seen.at;
}

// Whether `seen` shows the thing that the entry already stands for, perhaps changed in place.
bool is_same_thing(const Entry& entry, const Observation& seen) {
  if (entry.on_base != seen.kind) return false;
  if (seen.kind == Kind::directory || seen.kind == Kind::none) return true;
  if (entry.version.matches(seen.version)) return true;
  // A change to a file that the job has removed is another node's, unless the job or the mover may still be writing it.
  const bool may_be_own_change = entry.use.is_written() || entry.change.is_extending();
  const bool may_differ = !entry.local && (!entry.state.is_tombstone() || may_be_own_change);
  return may_differ && entry.version.inode == seen.version.inode;
}

void confirm(Transaction& tx, Ref<Entry> ref, const Observation& seen) {
  const Entry& entry = tx[ref];
  if (seen.kind == Kind::directory && entry.directory && entry.version.inode != seen.version.inode) {
    release_inode(tx, {tx[entry.directory].device, entry.version.inode}, ref);
    Directory& directory = edit_directory(tx, ref);
    directory.examined_at = directory.listed_at = 0;
  }
  adopt(tx, ref, seen);
}

// Someone outside the run has changed this name.
void replace(Transaction& tx, Ref<Entry> ref, const Observation& seen) {
  const Table& table = tx.table();
  const Ref<Entry> parent = tx[ref].parent;
  note_loss(tx, ref);
  if (directory_of(table, parent).times.are_own() && directory_of(table, parent).listed_at != 0)
    touch_directory(tx, parent);
  if (is_new_directory(table, tx[ref])) {
    // Another node made the same directory, and the two merge. Anything else there is the mover's to report.
    if (seen.kind == Kind::directory || seen.kind == Kind::none) adopt(tx, ref, seen);
    tx.edit(ref).checked_at = seen.at;
    return;
  }
  if (tx[ref].directory && keep_only_dirty(tx, ref)) {
    tx.edit(ref).checked_at = seen.at;  // the mover will make it again
    return;
  }
  detach_local(tx, ref);
  // A different inode under the name may still be the one that the job has open under another.
  const bool opened = tx[ref].use.is_opened() && seen.kind == Kind::file;
  const bool written = tx[ref].use.is_written() && seen.kind == Kind::file;
  note_losing_name(tx, ref);
  forget_base(tx, ref);
  if (opened) tx.edit(ref).use.open();
  // The job may have opened the new file on the strength of what was known of the old.
  if (written) mark_written_in_place(tx, ref);
  adopt(tx, ref, seen);
}

void apply(Transaction& tx, Ref<Entry> ref, const Observation& seen) {
  const Entry& entry = tx[ref];
  if (entry.checked_at > seen.at || overrides_base(tx.table(), entry)) return;
  const bool knows_more = entry.on_base != Kind::none && entry.version.size >= 0;
  if (seen.from_listing() && (knows_more || entry.directory) && entry.on_base != Kind::none &&
      (entry.on_base == seen.kind || seen.type == DT_UNKNOWN)) {
    // A listing shows neither size nor time, so it can vouch only for a name that nothing local depends on.
    const bool vouches = entry.version.inode == seen.version.inode && entry.on_base == seen.kind && !entry.status;
    if (vouches && (seen.kind == Kind::directory || (!entry.local && !entry.state.is_tombstone())))
      tx.edit(ref).checked_at = seen.at;
  } else if (is_same_thing(entry, seen)) {
    confirm(tx, ref, seen);
  } else {
    replace(tx, ref, seen);
  }
}

// The topmost directory, from this one up, that the base is not known to have. Null if it has this one.
Ref<Entry> top_of_new_directories(const Table& table, Ref<Entry> directory) {
  Ref<Entry> top;
  for (int step = 0; directory && table[directory].on_base == Kind::none && step < kLongestChain; ++step) {
    top = std::exchange(directory, table[directory].parent);
  }
  return top;
}

// When it was last known that the base has no name in this directory beyond its entries.
Nanoseconds complete_as_of(const Table& table, Ref<Entry> directory) {
  const Ref<Entry> top = top_of_new_directories(table, directory);
  if (!top) return directory_of(table, directory).listed_at;
  return table[top].lock.is_held() || table[top].change.in_doubt() ? INT64_MAX : table[top].checked_at;
}

// Checks whether another node has made the new directories above this one. False if it is not new.
bool recheck_new_directories(Table& table, Handle<Entry> directory) {
  NameText name;
  const Handle<Entry> parent = table.read([&] {
    const Entry& top = table[top_of_new_directories(table, directory.ref)];
    name.clear();
    name << table[top.name];
    return table.handle(top.parent);
  });
  if (!parent) return false;
  struct stat status {};
  const Nanoseconds started = sys::now();
  const Result error = observe(table, parent, name.view(), status);
  if (error != 0 && error != -ENOENT) {
    // The base cannot say, and the job's own directory must stay usable.
    Transaction tx{table};
    const Ref<Entry> top = table.alive(parent) ? find(table, parent.ref, name.view()) : Ref<Entry>{};
    if (top) tx.edit(top).checked_at = started;
  }
  return true;
}

enum class Need : uint8_t { nothing, directory_gone, permission, name_unlocked, status, listing };

// The upper directories of a path mostly have few names. Each bucket of the hash is on a page of its own, and so costs
// a short process a fault, while their entries lie together.
Ref<Entry> find_child(const Table& table, Ref<Entry> directory, std::string_view name) {
  constexpr uint32_t kFewNames = 8;
  const Directory& parent = directory_of(table, directory);
  if (parent.children > kFewNames) return find(table, directory, name);
  Ref<Entry> at = parent.first_child;
  for (uint32_t step = 0; at && step < kFewNames; ++step, at = table[at].next_sibling) {
    if (table[table[at].name] == name) return at;
  }
  return {};
}

// Runs for every name of every path.
[[gnu::flatten]] Need peek(const Table& table, Handle<Entry> directory, std::string_view name, const Freshness& fresh,
                           Node& node) {
  if (!is_live_directory(table, directory)) return node = {}, Need::directory_gone;
  const Directory& parent = directory_of(table, directory.ref);
  if (parent.examined_at != 0 && !parent.searchable) return node = {}, Need::permission;
  const Ref<Entry> ref = find_child(table, directory.ref, name);
  const Entry& entry = table[ref];
  node = Node::of(table, ref);
  if (entry.lock.is_held_by_job()) return Need::name_unlocked;
  if (ref && (overrides_base(table, entry) || is_new_directory(table, entry))) return Need::nothing;

  // A watcher hears at once of what processes outside the run do, and then looks. Paths that only lead through a
  // subdirectory must not pay for that.
  const bool is_heard = (entry.is_watched() || table[directory.ref].is_watched()) && node.kind != Kind::directory;
  const bool shared = is_heard || is_side_file(table, directory.ref, name) ||
                      (table.settings().has_direct_rule && action_at(table, directory.ref, name) == Action::direct);
  Nanoseconds since = shared ? fresh.call_start : fresh.since;
  // Whoever has just got a lock may be about to read what its last holder wrote.
  if (entry.status) since = std::min(std::max(since, table.header().last_lock_at.load()), fresh.call_start);
  if (!shared && entry.checked_at < since) {
    if (const Nanoseconds if_stable = fresh.at(table, directory.ref, name).since; if_stable < fresh.since)
      since = if_stable;
  }
  if (entry.cache_file && !table[entry.cache_file].source.is_speculative() && since < fresh.call_start &&
      !has_suspect_copy(table, entry))
    return Need::nothing;
  if (entry.on_base != Kind::none) return entry.checked_at >= since ? Need::nothing : Need::status;
  const bool listing_would_tell = !may_be_unlisted(table, directory.ref, name);
  node.as_of = std::max(entry.checked_at, listing_would_tell ? complete_as_of(table, directory.ref) : 0);
  // Another node's task may have made it an instant ago, and told this one.
  if (table.settings().spans_nodes && table[directory.ref].on_base != Kind::none &&
      !stays_local(action_at(table, directory.ref, name)))
    return Need::status;
  if (node.as_of >= since) return Need::nothing;
  // One listing answers all misses for a while, so it pays once there have been a few.
  const bool worth_listing = listing_would_tell && !parent.unlistable && parent.misses >= 1 + parent.children / 500 &&
                             since < fresh.call_start;
  return worth_listing || table[directory.ref].on_base == Kind::none ? Need::listing : Need::status;
}

// Memory for a listing, which is too large for a guest's stack.
class ListingBuffer {
 public:
  ListingBuffer()
      : address_{sys::call(SYS_mmap, nullptr, kListingBufferBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                           -1, 0)} {}
  ListingBuffer(const ListingBuffer&) = delete;
  ListingBuffer& operator=(const ListingBuffer&) = delete;
  ~ListingBuffer() {
    if (address_ > 0) sys::call(SYS_munmap, address_, kListingBufferBytes);
  }
  [[nodiscard]] char* data() const { return address_ > 0 ? reinterpret_cast<char*>(address_) : nullptr; }

 private:
  long address_;
};

bool is_still_wanted(const Table& table, const Listing& listing) {
  return is_live_directory(table, listing.directory) && has_stayed_put(table, listing.directory.ref, listing.started) &&
         directory_of(table, listing.directory.ref).listed_at <= listing.started;
}

Result merge_names(Table& table, const Listing& listing, const char* records, long size) {
  Transaction tx{table};
  if (!is_still_wanted(table, listing)) return kRetry;
  for (long at = 0; at < size;) {
    if (tx.yield() && !is_still_wanted(table, listing)) return kRetry;
    const auto& record = *reinterpret_cast<const dirent64*>(records + at);
    at += record.d_reclen;
    const std::string_view name = record.d_name;
    if (name == "." || name == ".." || name.size() > NAME_MAX || is_temporary_name(name)) continue;
    if (!tx.admit()) return kTableFull;
    const Ref<Entry> entry = find_or_add(tx, listing.directory.ref, name);
    // The job sees the base's order, whichever names it or the mover has come across before.
    if (tx[entry].listed_by == 0) move_to_end(tx, entry);
    tx.edit(entry).listed_by = std::max(tx[entry].listed_by, listing.serial);
    tx.edit(entry).is_unlisted = false;
    apply(tx, entry, {kind_of(DTTOIF(record.d_type)), record.d_type, {.inode = record.d_ino}, listing.started});
  }
  return 0;
}

void note_missing_from_listing(Transaction& tx, Ref<Entry> ref, Nanoseconds listed_at) {
  const Entry& entry = tx[ref];
  const bool may_remain = entry.on_base == Kind::directory && entry.is_preexisting() && !entry.local &&
                          !entry.state.is_tombstone() && may_be_unlisted(tx.table(), entry.parent, tx[entry.name]);
  if (!may_remain) return apply(tx, ref, {.at = listed_at});
  if (entry.checked_at > listed_at) return;
  tx.edit(ref).is_unlisted = true;
  tx.edit(ref).checked_at = 0;  // the next lookup finds out whether it has gone
}

Result drop_unlisted_names(Table& table, const Listing& listing) {
  Transaction tx{table};
  if (!is_still_wanted(table, listing)) return kRetry;
  if (!tx.admit()) return kTableFull;
  uint32_t subdirectories = 0;
  const uint32_t links = directory_of(table, listing.directory.ref).links;
  for_each_child(tx, listing.directory, [&](Ref<Entry> ref) {
    if (!is_still_wanted(table, listing)) return;
    if (tx[ref].listed_by < listing.serial) note_missing_from_listing(tx, ref, listing.started);
    const Entry& entry = tx[ref];
    if (kind_in_view(table, entry) == Kind::directory && !entry.is_unlisted) ++subdirectories;
    const bool says_nothing = !entry.may_be_on_base() && !entry.local && !entry.origin.must_persist() &&
                              !entry.lock.is_held() && entry.hold == Hold::none &&
                              entry.elsewhere == Elsewhere::nothing;
    if (says_nothing && entry.checked_at <= listing.started) free_entry(tx, ref);
  });
  if (!is_still_wanted(table, listing)) return kRetry;
  Directory& directory = edit_directory(tx, listing.directory.ref);
  directory.listed_at = listing.started;
  directory.misses = 0;
  // The count is off if the job has made or removed a subdirectory meanwhile.
  if (directory.links >= 2 && directory.links == links) directory.links = 2 + subdirectories;
  return 0;
}

Fd open_on_base(Table& table, Handle<Entry> directory) {
  const BasePath path{table, directory};
  if (path.error() != 0) return Fd{path.error()};
  return Fd{sys::open(path.at().dir, path.at().path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
}

Result list_base(Table& table, Handle<Entry> directory, uint32_t most_names) {
  const Listing listing{directory, sys::now(), table.new_serial()};
  const Fd stream = open_on_base(table, directory);
  // A directory that another node removed may still hold the job's files.
  if (stream.get() == -ENOENT) return drop_unlisted_names(table, listing);
  if (!stream) return stream.get();
  const ListingBuffer buffer;
  if (buffer.data() == nullptr) return -ENOMEM;
  for (size_t bytes_read = 0; bytes_read / 32 <= most_names;) {
    const long size = sys::call(SYS_getdents64, stream.get(), buffer.data(), kListingBufferBytes);
    if (size <= 0) return size < 0 ? static_cast<int>(size) : drop_unlisted_names(table, listing);
    if (const Result error = merge_names(table, listing, buffer.data(), size)) return error;
    bytes_read += size;
  }
  return -EOVERFLOW;
}

Result complete_directory(Table& table, Handle<Entry> directory, Freshness fresh, uint32_t most_names) {
  fresh = table.read([&] { return fresh.at(table, directory.ref); });
  for (;;) {
    const Result state = table.read([&] {
      return !is_live_directory(table, directory)                  ? -ENOENT
             : complete_as_of(table, directory.ref) >= fresh.since ? 0
                                                                   : kRetry;
    });
    if (state != kRetry) return state;
    if (recheck_new_directories(table, directory)) continue;
    Result result = examine(table, directory, fresh);
    if (result == 0 || result == -ENOENT) result = list_base(table, directory, most_names);
    // Without Sea, the job would need no second descriptor to list a directory, and none to remove it.
    if (result == -EMFILE) with_borrowed_descriptor([&] { result = list_base(table, directory, most_names); });
    if (result != 0 && result != kRetry) return result;
    wait_until_still(table, directory);
  }
}

Result look_on_base(Table& table, Handle<Entry> directory, std::string_view name, Freshness fresh, Node& found) {
  struct stat status {};
  // An open on the base would ask the server, so a name that Sea answers for in the base's place must too.
  const bool has_copy =
      found.cache_file && table.read([&] { return is_copy_in_service(table, table[found.cache_file.ref]); });
  const bool is_answered_here =
      found.kind != Kind::directory && (found.local || table[found.entry.ref].state.is_tombstone());
  const bool has_expired = table[found.entry.ref].checked_at < fresh.call_start - kTrustFor;
  // Without peers each directory of each path is looked up, and the base is as coherent as without Sea.
  const Company company = table.settings().company;
  const bool may_have_changed =
      (company == Company::peers || (company == Company::through_base && found.kind != Kind::directory)) &&
      table.read([&] { return base_of(table, directory.ref) < table.settings().base_count; });
  const Ask who = may_have_changed               ? table.read([&] { return way_to_look_anew(table, directory.ref); })
                  : has_copy && has_expired      ? table.read([&] { return way_to_recheck(table, directory.ref); })
                  : has_copy || is_answered_here ? Ask::server
                  : fresh.is_light               ? Ask::memory
                                                 : Ask::client;
  if (table[found.entry.ref].status && has_expired && table.settings().keeps_reads) {
    if (Transaction tx{table}; table.alive(found.entry)) post_hint(tx, found.entry.ref, Event::recheck);
  }
  const Result error = observe(table, directory, name, status, who);
  if (error != 0 && error != -ENOENT) return error;
  // A miss leaves no entry, so that memory does not grow with the names that a job tries.
  const bool in_flux = table.read([&] {
    const Ref<Entry> entry = find(table, directory.ref, name);
    found = Node::of(table, entry);
    return table[entry].lock.is_held_by_job();
  });
  found.as_of = fresh.call_start;
  return in_flux ? kRetry : 0;
}

// A later listing has the last word on a name that has no entry.
bool is_overruled(const Table& table, Ref<Entry> directory, std::string_view name, Nanoseconds seen_at) {
  return directory_of(table, directory).listed_at > seen_at && !find(table, directory, name);
}

// A directory that the last listing lacked is no news, if listings may leave it out.
void apply_found(Transaction& tx, Ref<Entry> ref, const Observation& seen) {
  const Entry& entry = tx[ref];
  const bool was_left_out = seen.kind == Kind::directory && entry.on_base == Kind::none && !entry.local &&
                            !overrides_base(tx.table(), entry) && entry.checked_at <= seen.at &&
                            directory_of(tx.table(), entry.parent).listed_at != 0 &&
                            may_be_unlisted(tx.table(), entry.parent, tx[entry.name]);
  was_left_out ? adopt(tx, ref, seen) : apply(tx, ref, seen);
  if (was_left_out) tx.edit(ref).is_unlisted = true;
}

// `record` takes what stat has said of a name. All of it is kept if that is wanted, or was before.
void record_look(Transaction& tx, Ref<Entry> ref, const struct stat& status, Nanoseconds started, bool keeps_status,
                 void (*record)(Transaction&, Ref<Entry>, const Observation&)) {
  keeps_status = keeps_status || tx[ref].status || is_stable(tx.table(), tx[ref]);
  record(tx, ref, Observation::of(status, started));
  const Entry& entry = tx[ref];
  if (keeps_status && entry.checked_at == started && !S_ISDIR(status.st_mode) && !entry.status && !entry.local &&
      !entry.state.is_tombstone() && !entry.use.is_altered())
    remember_status(tx, ref, status);
}

long times_slept() {
  rusage usage{};
  sys::call(SYS_getrusage, RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

// FUSE gets a file's attributes whenever it looks the name up, and would ask for them again if it were forced to. Only
// a thread that has slept has been to the server, and the directories on the way are made current first.
int stat_with_one_request(At path, struct stat& status) {
  const std::string_view whole{path.path};
  const Pooled<PathText> directory;
  *directory << before(whole, whole.rfind('/') + 1) << ".";
  stat_synced({path.dir, directory->c_str()}, status, AT_STATX_DONT_SYNC);
  const long slept = times_slept();
  const int error = sys::stat(path.dir, path.path, status);
  return times_slept() != slept ? error : stat_afresh(path, status);
}

// A client remembers for a while that a name is missing. NFS forgets that once it has seen the directory change. FUSE
// asks again for a call that would make the name, and a link to the root can never be made.
int stat_anew(At path, struct stat& status, bool is_fuse) {
  if (is_fuse) {
    sys::call(SYS_linkat, AT_FDCWD, "/", path.dir, path.path, 0);
    return sys::stat(path.dir, path.path, status);
  }
  const std::string_view whole{path.path};
  const Pooled<PathText> directory;
  *directory << before(whole, whole.rfind('/') + 1) << ".";
  stat_afresh({path.dir, directory->c_str()}, status);
  return stat_afresh(path, status);
}

// The base will refuse what it must, so the permissions matter only to the order of the errors.
bool seems_as_writable(const Directory& known, const struct stat& status) {
  return known.examined_at > 1 && known.write_error == 0 && known.mode == status.st_mode &&
         known.owner == status.st_uid && known.group == status.st_gid;
}

int examine_base(Table& table, Handle<Entry> directory, Nanoseconds known_ctime, bool is_light, Examination& out) {
  BasePath path{table, directory};
  if (path.error() != 0) return path.error();
  if (const int error = stat_on_base(path.at(), out.status, is_light ? Ask::memory : Ask::client)) return error;
  if (!S_ISDIR(out.status.st_mode)) return -ENOTDIR;
  out.permissions_read =
      is_light ? !table.read([&] { return seems_as_writable(directory_of(table, directory.ref), out.status); })
               : to_nanoseconds(out.status.st_ctim) != known_ctime;
  if (!out.permissions_read) return 0;
  out.read_permissions(path.at(), path.whole());
  // The rest of the job shares this answer. The kernel looks at a bind only once the permissions allow the write.
  if (out.write_error == EROFS && is_read_only_in_container(table, path.whole())) out.write_error = 0;
  return 0;
}

}  // namespace

Freshness Freshness::of(const Table& table, bool recheck) {
  const Nanoseconds now = sys::now();
  // Read without the sequence check: any value that these fields have held lately will do.
  const State& state = table.state();
  if (recheck || state.phase != Phase::caching) return {now, now};
  if (state.passes_through()) return {now, now, state.is_level()};
  return {now, std::min(now, std::max({now - kTrustFor, state.distrust_before, Nanoseconds{1}}))};
}

Freshness Freshness::at(const Table& table, Ref<Entry> directory, std::string_view name) const {
  if (since == call_start || !is_stable(table, directory, name)) return *this;
  // The times 0 and 1 mark what is void.
  return {call_start, std::min(since, std::max<Nanoseconds>(table.state().distrust_before, 2))};
}

Node Node::of(const Table& table, Ref<Entry> ref) {
  const Entry& entry = table[ref];
  const Local& local = table[entry.local];
  return {.entry = {ref, entry.serial},
          .local = {entry.local, local.serial},
          .cache_file = table.handle(entry.cache_file),
          .kind = kind_in_view(table, entry),
          .tier = local.tier,
          .in_tier = entry.local && (local.kind != Kind::directory || local.is_dirty()),
          .foreign = entry.state.is_foreign(),
          .link_turn = entry.link_turn};
}

Result look_up(Table& table, Handle<Entry> directory, std::string_view name, Freshness fresh, Node& found) {
  if (!has_packs(table)) return look_up_plainly(table, directory, name, fresh, found);
  Result error = unseal(table, directory);
  if (error == 0) error = look_up_plainly(table, directory, name, fresh, found);
  if (error != 0) return error;
  error = show_archive(table, directory, name, fresh, found);
  return error == kRetry ? look_up_plainly(table, directory, name, fresh, found) : error;
}

Result look_up_plainly(Table& table, Handle<Entry> directory, std::string_view name, Freshness fresh, Node& found) {
  for (bool examined = false, listed = false;;) {
    switch (table.read([&] { return peek(table, directory, name, fresh, found); })) {
      case Need::nothing:
        return 0;
      case Need::directory_gone:
        return -ENOENT;
      case Need::permission:
        if (std::exchange(examined, true)) return -EACCES;
        if (const Result error = examine(table, directory, fresh)) return error;
        break;
      case Need::name_unlocked:
        wait_until_unlocked(table, found.entry);
        break;
      case Need::listing:
        if (recheck_new_directories(table, directory)) break;
        if (std::exchange(listed, true)) return look_on_base(table, directory, name, fresh, found);
        notice_changes(table, directory, fresh);
        break;
      case Need::status:
        return look_on_base(table, directory, name, fresh, found);
    }
  }
}

void notice_changes(Table& table, Handle<Entry> directory, Freshness fresh) {
  if (complete_directory(table, directory, fresh, kLargestHelpfulListing) == 0) return;
  Transaction tx{table};
  if (is_live_directory(table, directory) && tx.reserve()) edit_directory(tx, directory.ref).unlistable = true;
}

int stat_on_base(At path, struct stat& status, Ask who) {
  if (who == Ask::client) return sys::stat(path.dir, path.path, status);
  if (who == Ask::anew || who == Ask::anew_on_fuse) return stat_anew(path, status, who == Ask::anew_on_fuse);
  if (who == Ask::server_once) return stat_with_one_request(path, status);
  return who == Ask::server ? stat_afresh(path, status) : stat_synced(path, status, AT_STATX_DONT_SYNC);
}

Ask way_to_recheck(const Table& table, Ref<Entry> entry) {
  return table.settings().bases[base_of(table, entry)].is_fuse ? Ask::server_once : Ask::server;
}

Ask way_to_look_anew(const Table& table, Ref<Entry> entry) {
  return table.settings().bases[base_of(table, entry)].is_fuse ? Ask::anew_on_fuse : Ask::anew;
}

Result observe(Table& table, Handle<Entry> directory, std::string_view name, struct stat& status, Ask who) {
  for (;; wait_until_still(table, directory)) {
    const Nanoseconds started = sys::now();
    const BasePath path{table, directory, name};
    if (path.error() != 0) return path.error();
    int error = stat_on_base(path.at(), status, who);
    if (error == -ENOTDIR) error = -ENOENT;
    Transaction tx{table};
    if (!is_live_directory(table, directory)) return -ENOENT;
    if (!has_stayed_put(table, directory.ref, started)) continue;
    if (error == 0 && is_overruled(table, directory.ref, name, started)) continue;
    if (error != 0 && error != -ENOENT) return error;
    if (!tx.admit()) return kTableFull;
    const Ref<Entry> known = find(table, directory.ref, name);
    if (error == 0) {
      record_look(tx, find_or_add(tx, directory.ref, name), status, started, false, apply_found);
    } else if (known || may_be_unlisted(table, directory.ref, name)) {
      apply(tx, find_or_add(tx, directory.ref, name), {.at = started});
    } else {
      ++edit_directory(tx, directory.ref).misses;
    }
    return error;
  }
}

Result examine(Table& table, Handle<Entry> directory, Freshness fresh) {
  fresh = table.read([&] { return fresh.at(table, directory.ref); });
  for (;; wait_until_still(table, directory)) {
    Nanoseconds known_ctime = 0;
    const Result state = table.read([&]() -> Result {
      if (!is_live_directory(table, directory)) return -ENOENT;
      const Directory& known = directory_of(table, directory.ref);
      known_ctime = known.examined_at > table.state().distrust_before && fresh.since < fresh.call_start
                        ? known.examined_ctime
                        : -1;
      return known.examined_at >= fresh.since || is_new_directory(table, table[directory.ref]) ? 0 : kRetry;
    });
    if (state != kRetry) return state;

    const Nanoseconds started = sys::now();
    Examination seen;
    const int error = examine_base(table, directory, known_ctime, fresh.is_light, seen);
    if (const Result result = record_examination(table, directory, seen, error, started); result != kRetry)
      return result;
  }
}

void Examination::read_permissions(At path, const char* whole_path) {
  permissions_read = true;
  write_error = -sys::status(SYS_faccessat, path.dir, path.path, W_OK | X_OK);
  searchable = write_error == 0 || sys::call(SYS_faccessat, path.dir, path.path, X_OK) != -EACCES;
  acl.read(whole_path);
}

Result record_examination(Table& table, Handle<Entry> directory, const Examination& seen, int error,
                          Nanoseconds started) {
  Transaction tx{table};
  if (!is_live_directory(table, directory)) return -ENOENT;
  if (!has_stayed_put(table, directory.ref, started)) return kRetry;
  if (error != 0) return error;
  if (!tx.admit()) return kTableFull;
  const Directory before = directory_of(table, directory.ref);
  if (before.examined_at > started) return 0;
  record_status(tx, directory.ref, seen.status);
  Directory& known = edit_directory(tx, directory.ref);
  known.examined_at = started;
  known.examined_ctime = to_nanoseconds(seen.status.st_ctim);
  if (seen.permissions_read) seen.acl.record(tx, directory.ref);
  if (known.base_mode.is_widened()) return 0;
  known.write_error = seen.permissions_read ? static_cast<uint8_t>(seen.write_error) : before.write_error;
  known.searchable = seen.permissions_read ? seen.searchable : before.searchable;
  return 0;
}

Result check_writable(Table& table, Handle<Entry> directory, Freshness fresh) {
  if (const Result error = examine(table, directory, fresh))
    return error == -ENOENT || error == -ENOTDIR ? kRecheck : error;
  return -table.read([&] { return int{directory_of(table, directory.ref).write_error}; });
}

Result learn_names(Table& table, Handle<Entry> directory, Freshness fresh) {
  if (table.settings().has_direct_rule || table.settings().spans_nodes || table[directory.ref].is_watched())
    fresh.since = fresh.call_start;
  if (const Result error = has_peers(table) ? list_among_peers(table, directory) : 0) return error;
  release_abandoned_locks(table);  // or a name would stay as it was before its change
  // Someone else may be finding out what became of a dead process's rename.
  if (table.state().slots_with_locks != 0) {
    const Handle<Entry> locked = [&] {
      const Transaction lock{table};
      const Ref<Entry> below = table.alive(directory) ? locked_below(table, directory.ref) : Ref<Entry>{};
      return table.handle(table[below].parent == directory.ref ? below : Ref<Entry>{});
    }();
    if (locked) wait_until_unlocked(table, locked);
  }
  Result error = unseal(table, directory);
  if (error == 0) error = complete_directory(table, directory, fresh, UINT32_MAX);
  return error != 0 ? error : show_archives_in(table, directory);
}

Result record_listing(Table& table, const Listing& listing, std::string_view records) {
  const Result error = merge_names(table, listing, records.data(), static_cast<long>(records.size()));
  return error != 0 ? error : drop_unlisted_names(table, listing);
}

Handle<Entry> record_observation(Table& table, Handle<Entry> directory, std::string_view name,
                                 const struct stat& status, Nanoseconds started, bool keeps_status) {
  Transaction tx{table};
  if (!is_live_directory(table, directory) || !has_stayed_put(table, directory.ref, started) || !tx.admit() ||
      is_overruled(table, directory.ref, name, started))
    return {};
  const Ref<Entry> entry = find_or_add(tx, directory.ref, name);
  record_look(tx, entry, status, started, keeps_status, apply);
  return table.handle(entry);
}

void record_absence(Table& table, Handle<Entry> entry, Nanoseconds started) {
  Transaction tx{table};
  if (table.alive(entry) && has_stayed_put(table, entry.ref, started) && tx.admit())
    apply(tx, entry.ref, {.at = started});
}

void record_status(Transaction& tx, Ref<Entry> ref, const struct stat& status) {
  confirm(tx, ref, Observation::of(status, tx.now()));
  learn_time_step(tx.table(), status);
  if (!S_ISDIR(status.st_mode)) return;
  InodeMapping& mapping = edit_mapping(tx, Identity::of(status));
  mapping.entry = tx.table().handle(ref);
  mapping.unlinked = false;
  if (tx[ref].local) mapping.shown_inode = tx[tx[ref].local].shown.inode;
  Directory& directory = edit_directory(tx, ref);
  directory.device = status.st_dev;
  if (!directory.base_mode.is_widened()) record_ownership(tx, ref, status);
  if (directory.times.are_own()) return;
  directory.links = static_cast<uint32_t>(status.st_nlink);
  directory.size = status.st_size;
  directory.block_size = static_cast<uint32_t>(status.st_blksize);
  directory.blocks = static_cast<uint32_t>(status.st_blocks);
  directory.atime = to_nanoseconds(status.st_atim);
  directory.mtime = to_nanoseconds(status.st_mtim);
  directory.ctime = to_nanoseconds(status.st_ctim);
}

void record_ownership(Transaction& tx, Ref<Entry> ref, const struct stat& status) {
  const bool root = tx.table().settings().user == 0;
  Directory& directory = edit_directory(tx, ref);
  directory.mode = status.st_mode;
  directory.owner = status.st_uid;
  directory.group = status.st_gid;
  directory.searchable = root || (status.st_mode & S_IXUSR) != 0;
  directory.write_error = directory.searchable && (root || (status.st_mode & S_IWUSR) != 0) ? 0 : EACCES;
}

}  // namespace sea::view
