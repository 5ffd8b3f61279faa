// The records in a run's table. They are working memory, and free to change: what recovery needs of them is copied to
// the journal (journal_format.h). Raise kLayoutVersion when they do.
//
// Each name in the view is an Entry with two layers: what the job put there (a Local file, or a tombstone)
// over what is known of the base at that path. The job changes the upper layer, and the mover makes the
// base match it.
#pragma once

#include <array>
#include "table/peer_channel.h"
#include "table/ref.h"
#include "table/states.h"

namespace sea::view {

// The first word of a record that is in the journal is never zero, unless the record is free.
enum class Pool : uint8_t {
  entry,
  local,
  directory,
  temporary,
  mapping,
  status,
  update,
  unintercepted,
  orphan,
  times,
  smallest_bytes
};

// Where a record's copy is in the journal, or 0.
using JournalSlot = uint32_t;

struct BaseStatus;
struct Local;
struct Directory;

struct Entry {
  static constexpr Pool kPool = Pool::entry;
  uint32_t serial;
  JournalSlot journal;

  Ref<Entry> parent;  // null for a base's root
  Ref<Entry> next_in_bucket;
  Ref<Entry> next_sibling;      // null at the end
  Ref<Entry> previous_sibling;  // the first child's is the last child
  Bytes name;                   // a root's is the base's whole path
  uint32_t position;            // rises along the siblings; what telldir reports
  uint32_t listed_by;           // the last listing that showed it
  Ref<Directory> directory;
  Ref<Local> local;
  Ref<Entry> next_name;      // of the same Local
  Ref<Entry> previous_name;  // null for the first
  Ref<Local> cache_file;     // see view/read_cache.h

  NameState state;
  NameLockState lock;
  BaseChange change;
  Origin origin;
  BaseUse use;
  Kind on_base : 3;
  bool was_looked_at : 1;  // the mover has been told that the job asked for its status
  Hold hold : 2;
  Elsewhere elsewhere : 2;
  uint8_t listed_type : 4;  // d_type of the last thing that the base had here
  bool is_unlisted : 1;     // the base can look it up, and leaves it out of listings
  bool was_read : 1;        // by the job, while the base had a file here
  Watch watch : 2;          // on what the base has here
  uint8_t link_turn;        // changes whenever the run may have given the base's file another name or mode
  Ref<BaseStatus> status;   // the rest of what stat said then, for a copy or to spare another question

  Version version;         // of what the base has
  Nanoseconds checked_at;  // when that was known to be true
  Nanoseconds hidden_at;   // when the job removed or replaced what the base has here, or 0

  [[nodiscard]] bool is_watched() const { return watch != Watch::none; }
  [[nodiscard]] bool may_be_on_base() const { return on_base != Kind::none || change.in_doubt(); }
  // Whether the base has something here that this run did not make.
  [[nodiscard]] bool is_preexisting() const { return on_base != Kind::none && !origin.is_created(); }
};

// What the base has said of a file, beyond its version.
struct BaseStatus {
  static constexpr Pool kPool = Pool::status;
  uint32_t mode;
  uint32_t owner;
  uint32_t group;
  uint32_t links;
  int64_t block_size;
  int64_t blocks;
  uint64_t device;
  Nanoseconds atime;
  Nanoseconds ctime;
};

// How far the base has got with the changes that a local file gathers: see view/operations/updates.h.
struct Update {
  static constexpr Pool kPool = Pool::update;
  int64_t sent;          // the base has what was appended up to this offset
  int64_t sending;       // ... and may have up to this one, unless it is 0
  int64_t base_size;     // when that sending began
  bool is_shared;        // another node has changed the file too, so the local one no longer speaks for it
  bool is_original_cut;  // for lack of room: see uring_flusher/flush/patching.cpp
};

// A file or symbolic link in a tier, or the empty placeholder that carries a new directory's metadata.
struct Local {
  static constexpr Pool kPool = Pool::local;
  uint32_t serial;
  JournalSlot journal;
  uint32_t links;
  Ref<Entry> first_name;

  Content content;
  Source source;
  FlushRecord flushes;
  Mapping mapping;
  TierAccess access;
  Kind kind;
  uint8_t tier;
  bool has_event : 1;         // which the mover has yet to read
  bool was_revisited : 1;     // the job has come back to change it, so a flush at its first close would be in vain
  bool awaits_mapping : 1;    // the table keeps room for the mapping of its next copy on the base
  bool has_changed_tier : 1;  // so its inode has a mapping too, for its times
  Ref<Local> next_copy;       // for a read-cache file: see copies.h
  uint32_t base_attributes;   // see view/base_attributes.h
  ModeOrigin mode_origin;
  WriteHistory writes;
  Ref<Update> update;

  Ref<Local> next_in_bucket;  // of the inode map
  StoredIdentity real;
  StoredIdentity shown;
  int64_t charged;          // bytes counted against the tier
  Nanoseconds touched_at;   // for a read-cache file, when the mover last heard that the job had opened it
  Nanoseconds relinked_at;  // its ctime, as far as renames and links go

  [[nodiscard]] bool is_dirty() const { return content.is_dirty(); }
};

// Names a Local's file in its tier, even after the record has gone.
struct TierFile {
  Handle<Local> local;
  uint8_t tier;
  Kind kind;
  bool has_original = false;  // see original_of()
};

struct Directory {
  static constexpr Pool kPool = Pool::directory;
  Ref<Entry> entry;
  JournalSlot journal;
  Ref<Entry> first_child;
  uint32_t last_position;
  uint32_t children;
  uint32_t misses;       // since it was last listed
  uint32_t temporaries;  // the mover's, in it on the base
  uint32_t mode;
  uint32_t owner;
  uint32_t group;
  uint32_t links;

  DirectoryTimes times;
  DirectoryMode base_mode;
  PackState pack;
  Sharing sharing;
  uint8_t write_error;  // why the job may not change its names, or 0
  bool searchable;
  bool unlistable;   // too large, or unreadable, for a listing to answer misses
  bool unknown_acl;  // it has a default ACL, which is not below
  bool job_listed;
  bool hides_names;         // a lookup can find any name that a listing lacks, as under an automounter
  bool has_movers_changes;  // perhaps, and a mover that dies may not have synced them
  Bytes default_acl;
  uint64_t device;
  int64_t size;
  uint32_t block_size;
  uint32_t blocks;
  Nanoseconds examined_at;  // when the fields above were read, or 0
  Nanoseconds examined_ctime;
  Nanoseconds listed_at;
  Nanoseconds moved_at;  // or made, or given another mode: any older look at it is void
  Nanoseconds atime;
  Nanoseconds mtime;
  Nanoseconds ctime;

  [[nodiscard]] bool has_default_acl() const { return default_acl.size != 0 || unknown_acl; }
};

// What has become of an inode in a tier that the job holds open.
enum class Move : uint8_t { none, under_way, done };

// The times that a file had before it moved. The job goes on seeing them until the file changes.
struct ShownTimes {
  static constexpr Pool kPool = Pool::times;
  Nanoseconds stored_mtime;  // while its inode has this time, the job sees the next
  Nanoseconds mtime;
  Nanoseconds latest_stored_ctime;  // while its inode's is no later either, the job sees the next two
  Nanoseconds ctime;
  Nanoseconds atime;
};

// What the job is told about an inode on the base, or one that is moving or has moved. Any other in a tier needs only
// its Local.
struct InodeMapping {
  static constexpr Pool kPool = Pool::mapping;
  Ref<InodeMapping> next_in_bucket;
  Handle<Entry> entry;  // a name that it has on the base, or one of a file that has moved
  Move move : 2;
  bool unlinked : 1;         // the job has removed a name that the base still counts
  bool is_peer_copy : 1;     // it is a copy of another node's file, whose name is `entry`
  uint32_t base : 5;         // ... in the base with this index
  int32_t sole_holder : 23;  // of a file that has moved: the process that had its only descriptor, or 0
  Ref<ShownTimes> times;
  StoredIdentity real;
  uint64_t shown_inode;  // for an inode on the base
};

// Every file that the job writes costs one of each.
static_assert(sizeof(Entry) == 112 && sizeof(Local) == 112 && sizeof(InodeMapping) == 40 && sizeof(ShownTimes) == 40);

// Lets a file that was deleted while open keep its identity and its last name.
struct OrphanInode {
  static constexpr Pool kPool = Pool::orphan;
  Ref<OrphanInode> next_in_bucket;
  uint32_t number;  // how many there had been before it
  Identity real;
  Identity shown;
  Handle<Entry> directory;
  std::array<char, 80> name;  // empty if it had none, or a longer one
};

// A name that the mover may have made on the base. Recorded first, so that recovery can remove it.
struct Temporary {
  static constexpr Pool kPool = Pool::temporary;
  uint32_t serial;
  JournalSlot journal;
  Ref<Temporary> next;
  Ref<Temporary> previous;
  Handle<Entry> directory;
  Handle<Entry> target;  // set just before the rename
  Version version;       // of the finished copy
  // A record with a holder stands for the lock file with this key, for as long as that leads to the holder.
  uint32_t lock_holder;
  uint64_t lock_key;
};

// A process that works on the base without the view: see view/pass_through.h.
struct Unintercepted {
  static constexpr Pool kPool = Pool::unintercepted;
  Ref<Unintercepted> next;
  int32_t process;
};

}  // namespace sea::view
