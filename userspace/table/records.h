// The records in a run's table. Together they are a stored format: `sea recover` reads what a dead run
// left, so any change to this file or to header.h needs a new kFormatVersion and a reader for the old one.
//
// Each name in the view is an Entry with two layers: what the job put there (a Local file, or a tombstone)
// over what is known of the base at that path. The job changes the upper layer, and the mover makes the
// base match it.
#pragma once

#include <sys/stat.h>

#include <cstdint>

#include "support/sys.h"

namespace sea::view {

inline constexpr size_t kCellBytes = 16;

// Where a record is in the table. Null reads as a record of zeros.
template <class Record>
struct Ref {
  uint32_t cell = 0;
  explicit operator bool() const { return cell != 0; }
  bool operator==(const Ref&) const = default;
};

// A Ref that can be kept outside the lock: it notices when its record has been freed.
template <class Record>
struct Handle {
  Ref<Record> ref;
  uint32_t serial = 0;
  explicit operator bool() const { return serial != 0; }
  bool operator==(const Handle&) const = default;
};

struct Bytes {
  uint32_t cell = 0;
  uint32_t size = 0;
};

enum class Kind : uint8_t { none, file, directory, symlink, special };

constexpr Kind kind_of(mode_t mode) {
  return S_ISREG(mode) ? Kind::file : S_ISDIR(mode) ? Kind::directory : S_ISLNK(mode) ? Kind::symlink : Kind::special;
}

// Tells one state of a file on the base from another.
struct Version {
  uint64_t inode = 0;
  int64_t size = -1;  // negative if only a listing has shown the file
  Nanoseconds mtime = 0;

  static Version of(const struct stat& status) {
    return {status.st_ino, status.st_size, to_nanoseconds(status.st_mtim)};
  }

  // Some file systems renumber their inodes, and some forget fractions of a second, but none does both.
  [[nodiscard]] bool matches(const Version& other) const {
    if (size < 0 || other.size < 0) return inode == other.inode;
    if (size != other.size) return false;
    if (mtime % kSecond != 0 && other.mtime % kSecond != 0) return mtime == other.mtime;
    return inode == other.inode && mtime / kSecond == other.mtime / kSecond;
  }
};

struct Identity {
  uint64_t device = 0;
  uint64_t inode = 0;
  static Identity of(const struct stat& status) { return {status.st_dev, status.st_ino}; }
  bool operator==(const Identity&) const = default;
};

enum class Pool : uint8_t { entry, local, directory, mapping, temporary, smallest_bytes };

struct Local;
struct Directory;

struct Entry {
  static constexpr Pool kPool = Pool::entry;
  uint32_t serial;

  Ref<Entry> parent;  // null for a base's root
  Ref<Entry> next_in_bucket;
  Ref<Entry> next_sibling;      // null at the end
  Ref<Entry> previous_sibling;  // the first child's is the last child
  Bytes name;                   // a root's is the base's whole path
  uint32_t position;            // rises along the siblings; what telldir reports
  Ref<Directory> directory;
  Ref<Local> local;
  Ref<Entry> next_name;  // of the same Local
  Ref<Local> copy;       // of what the base has, fetched for reading: see read_cache.h

  Kind on_base;
  uint8_t listed_type : 4;     // d_type on the base
  uint8_t unsynced : 1;        // the job may have written to the base's file since the mover last synced it
  uint8_t altered : 1;         // the job has changed the base's file by its name, so a copy could be stale
  uint8_t is_archive : 1;      // of the directory beside it, and `version` is the one that this run knows: see packs.h
  uint8_t being_extended : 1;  // the mover has begun to add to the base's file, so it may be longer than `version`
  uint8_t lock_name;           // 1 + the client slot that is changing this name on the base, or 0
  uint8_t removed : 1;         // a tombstone
  uint8_t published : 1;       // the base has a copy of `local` under this name
  uint8_t ours : 1;            // this run made what the base has here
  uint8_t kept : 1;            // stands for something that the base had before, so is never scratch
  uint8_t opened : 1;          // the job may hold the base's file open, so it must keep its inode
  uint8_t written : 1;         // ... and may be changing it in place
  uint8_t in_doubt : 1;        // a change to the base began here, and its outcome is not known
  uint8_t foreign : 1;         // a mount point or a tier: nothing below it is managed
  uint32_t listed_by;          // the last listing that showed it

  Version version;         // of what the base has
  Nanoseconds checked_at;  // when that was known to be true
  Nanoseconds hidden_at;   // when the job removed or replaced it

  [[nodiscard]] bool may_be_on_base() const { return on_base != Kind::none || in_doubt; }
  // Whether the base has something here that this run did not make.
  [[nodiscard]] bool precious() const { return on_base != Kind::none && !ours; }
};

// A file or symbolic link in a tier, or the empty placeholder that carries a new directory's metadata.
struct Local {
  static constexpr Pool kPool = Pool::local;
  uint32_t serial;
  uint32_t links;
  Ref<Entry> first_name;
  union {
    uint32_t changes;     // counts anything that a copy in progress could miss
    uint32_t true_owner;  // if `is_copy`
  };
  union {
    uint32_t rewrites;    // counts truncations, which would make such a copy a mixture
    uint32_t true_group;  // if `is_copy`
  };
  Kind kind;
  uint8_t tier;
  uint8_t data_unsaved : 1;  // if not set, only the metadata is behind
  uint8_t has_event : 1;     // the mover has yet to read an event about it
  uint8_t hurried : 1;       // the job called fsync
  uint8_t mapped : 1;        // stores through a mapping need not change its times
  uint8_t ever_mapped : 1;
  uint8_t tentative : 1;  // made by "open or create", which would have opened another node's file had it known of one
  uint8_t travelled : 1;  // some version has been on the base
  uint8_t moving : 1;     // it is changing tiers under its holders
  uint8_t unlocked : 1;   // the mover added read permission, and `true_mode` is the job's
  uint8_t is_copy : 1;    // of the base's file, which stays the truth; so are the next four
  uint8_t arriving : 1;
  uint8_t guessed : 1;  // no rule asked for it
  uint8_t used : 1;
  uint8_t outdated : 1;
  uint8_t narrowed : 1;  // the base has it with less precision, so this copy must stay
  uint8_t unpacked : 1;  // its data is still an archive's member's, and not the job's
  uint32_t true_mode;

  Identity real;
  Identity shown;
  int64_t charged;          // bytes counted against the tier
  Nanoseconds dirty_since;  // the oldest change that the base lacks, or 0
  Nanoseconds touched_at;
  Nanoseconds relinked_at;  // its ctime, as far as renames and links go

  [[nodiscard]] bool dirty() const { return dirty_since != 0; }
};

struct Directory {
  static constexpr Pool kPool = Pool::directory;
  Ref<Entry> first_child;
  uint32_t last_position;
  uint32_t children;
  uint32_t misses;       // since it was last listed
  uint32_t temporaries;  // the mover's, in it on the base
  uint32_t mode;
  uint32_t owner;
  uint32_t group;
  uint32_t links;
  uint8_t write_error;  // why the job may not change its names, or 0
  uint8_t searchable : 1;
  uint8_t unlistable : 1;  // too large, or unreadable, for a listing to answer misses
  uint8_t own_times : 1;   // the job sees the times and links below, so that the mover's work does not show
  uint8_t times_unsaved : 1;
  uint8_t held : 1;       // the base's copy has owner permissions beyond `mode`, for the mover
  uint8_t large_acl : 1;  // its default ACL did not fit below
  uint8_t job_listed : 1;
  uint8_t changed_below : 1;  // since it was packed or unpacked; this and the next four are for packs.h
  uint8_t sealed : 1;
  uint8_t being_packed : 1;
  uint8_t has_archive : 1;
  uint8_t is_incomplete : 1;  // it may lack some of its archive's members
  Bytes default_acl;
  uint64_t device;
  Nanoseconds examined_at;  // when the fields above were read, or 0
  Nanoseconds examined_ctime;
  Nanoseconds listed_at;
  Nanoseconds moved_at;
  Nanoseconds atime;
  Nanoseconds mtime;
  Nanoseconds ctime;
};

// Every file costs one of each, and the supervisor maps them all.
static_assert(sizeof(Entry) == 96 && sizeof(Local) == 96);

// What has become of an inode in a tier that the job holds open.
enum class Move : uint8_t { none, under_way, done };

// What the job is told about a real inode.
struct InodeMapping {
  static constexpr Pool kPool = Pool::mapping;
  Ref<InodeMapping> next_in_bucket;
  Ref<Local> local;     // for an inode in a tier
  Handle<Entry> entry;  // for a directory on the base, or a name of a file that has moved
  Move move;
  bool unlinked;  // the job has removed a name that the base still counts
  Identity real;
  uint64_t shown_inode;      // for an inode on the base
  Nanoseconds stored_mtime;  // while the base reports this time ...
  Nanoseconds shown_mtime;   // ... the job sees this one
};

// A name that the mover may have made on the base. Recorded first, so that recovery can remove it.
struct Temporary {
  static constexpr Pool kPool = Pool::temporary;
  uint32_t serial;
  Ref<Temporary> next;
  Ref<Temporary> previous;
  Handle<Entry> directory;
  Handle<Entry> target;  // set just before the rename
  Version version;       // of the finished copy
};

}  // namespace sea::view
