// The fixed start of a run's table. Like the records, it is working memory.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "support/path.h"
#include "table/journal_format.h"
#include "table/key_filter.h"
#include "table/peer_channel.h"
#include "table/records.h"
#include "table/shared_mutex.h"

namespace sea::view {

inline constexpr uint64_t kMagic = 0x0a6e7572'20616573;  // "sea run\n"
// Only so that programs of different builds never share a table. Nothing reads an older one.
inline constexpr uint32_t kLayoutVersion = 16;

inline constexpr size_t kMaxBases = 32;
inline constexpr size_t kMaxRoots = kMaxBases + 64;  // with the software trees: see areas.h
inline constexpr size_t kMaxOtherMounts = 32;
inline constexpr size_t kMaxTiers = 8;
inline constexpr size_t kMaxTierPath = 400;
inline constexpr size_t kMaxCellBytes = 512;

// Scripts written for the original Sea preload this by hand. The run's own library takes its place.
inline constexpr std::string_view kOriginalLibrary = "sea.so";

// The variable that names the run's directory in its first tier, and what that directory holds.
inline constexpr const char* kRunVariable = "SEA_RUN";
inline constexpr std::string_view kTableName = "/table";
inline constexpr std::string_view kJournalName = "/journal";
inline constexpr std::string_view kFilesName = "/files";
inline constexpr std::string_view kPlaceholdersName = "/directories";
inline constexpr std::string_view kOriginalsName = "/originals";
inline constexpr std::string_view kEmptyName = "/empty";
inline constexpr std::string_view kAttributesName = "/attributes";
inline constexpr std::string_view kSocketName = "/socket";

struct Base {
  Handle<Entry> root;
  Bytes path;
  uint64_t device;
  uint64_t mount_id;
  bool is_on_network;
  bool is_slow;  // on a network, or the user has asked for copies all the same
  bool is_fuse;
  bool runs_programs;  // it is not mounted noexec
  // The rest concern software trees.
  bool may_hold_data;  // it is not an installation
  bool is_retired;     // its path leads elsewhere now, so the view leaves it alone
  uint64_t inode;
  Nanoseconds checked_at;
};

struct Tier {
  Bytes path;  // of the run's directory in it
  uint64_t device;
  int64_t margin;  // free space left to others
  uint64_t level;  // new files are spread over the tiers that share one, unless it is 0
  bool runs_programs;
};

constexpr uint64_t size_bit(std::string_view path) { return uint64_t{1} << (path.size() % 64); }

// Fixed before the job starts.
struct Settings {
  uint64_t run_id;
  uint32_t user;
  uint32_t bucket_mask;
  uint32_t name_buckets;  // the cell where each array starts
  uint32_t local_buckets;
  uint32_t inode_buckets;
  uint32_t base_count;
  uint32_t root_count;  // the software trees come after the bases, and the mover may add to them
  uint32_t tier_count;
  bool has_direct_rule;
  int32_t supervisor;
  std::array<int32_t, 2> descriptors;  // the supervisor's, of the table and the journal
  uint64_t pid_namespace;
  int64_t started_at;  // seconds since the epoch
  Nanoseconds delay;
  Nanoseconds checkpoint;
  int64_t most_bytes_a_second;  // or 0
  int64_t most_requests_a_second;
  bool sends_large_files_early;
  bool rules_are_learned;
  int64_t prefetch_budget;  // or 0
  bool reads_ahead;         // with no rule to say so
  bool keeps_reads;         // what the job reads is copied to a tier
  bool gathers_changes;     // see view/operations/updates.h
  bool seeks_software;      // see view/software.h
  bool has_stable_rule;
  bool rules_are_remembered;  // nobody chose them, so they may not hold a file back or trust a copy
  bool has_pack_rule;
  bool spans_nodes;  // other runs have tasks of the same step; this alone can become true later
  Company company;
  bool notes_usage;        // see usage.h
  bool checks_invariants;  // see invariants.h
  Bytes rules;
  Bytes library;
  Bytes portable_library;  // for a container, whose glibc may be older
  Bytes program;           // `sea` itself
  Bytes loader;            // sea-loader, or empty if no call is to be trapped
  Bytes command;
  Bytes job;                  // the scheduler's name for it, or empty
  Bytes named_unintercepted;  // programs that the user says bypass libc, separated by slashes

  Bytes stable_directories;  // each ends with a zero
  Bytes dot_files;           // how the paths of the user's own start, if they are to be left alone
  uint32_t other_mount_count;
  std::array<Bytes, kMaxOtherMounts> other_mounts;  // network mounts that the job may use outside the bases
  Bytes mount;          // where the job sees the first base, if that is not its own path: see mount.h
  uint64_t root_sizes;  // size_bit() of that and of each base's path, so that most other paths need no comparing
  std::array<Tier, kMaxTiers> tiers;
  std::array<Base, kMaxRoots> bases;
};

enum class Phase : uint8_t {
  caching,
  ending,  // new work goes straight to the base
  over,    // the base has everything, and the view is the base
};

enum class Packing : uint8_t { on, clearing_up, over };

// Changed only in transactions.
struct State {
  uint32_t top;  // the first cell never used
  JournalSlot journal_top;
  std::array<uint32_t, 20> free_cells;
  uint32_t orphans;
  uint32_t orphans_ever;
  uint32_t entries;
  uint32_t locals;
  uint32_t locals_awaiting_mappings;
  uint32_t events_written;
  uint32_t events_read;
  uint32_t renames;                  // see Header::renamed
  uint32_t local_changes;            // counts whatever leaves the base behind the view
  uint32_t level_as_of;              // that count, when the base last had everything and the tiers nothing
  uint32_t last_heir;                // see may_hold_original() in changes.h
  Ref<Unintercepted> unintercepted;  // while there are any, Sea writes through
  bool passes_through_for_good;      // for one that cannot be watched
  bool pass_through_unsynced;        // one may have written to the base since it was last synced
  bool has_untracked_writes;         // a file that the job wrote in place lives on under a name that is not known
  uint8_t slots_with_locks;
  Phase phase;
  Packing packing;
  Integrity integrity;
  bool events_lost;
  bool journal_lacks_records;
  bool has_made_link;  // a symbolic one
  // While these two differ, the dynamic loader may not find on the base what the job expects.
  uint32_t library_changes;
  uint32_t library_changes_flushed;
  // The same for changes_old_link().
  uint32_t old_link_changes;
  uint32_t old_link_changes_flushed;
  Ref<Temporary> temporaries;
  Handle<Local> last_written;
  Nanoseconds distrust_before;  // anything learned of the base earlier is void
  // Dirty files have been deleted: the oldest of their changes, and when the last one went.
  Nanoseconds abandoned_since;
  Nanoseconds abandoned_at;
  // The same for those that a removal or a replacement was waiting for. What they held may be in any file that the job
  // had written by the second time.
  Nanoseconds floor_since;
  Nanoseconds floor;
  std::array<int64_t, kMaxTiers> used;
  int64_t bytes_kept;  // in read-cache files that no other fetch may displace
  uint64_t files_created;
  uint64_t files_never_sent;
  uint64_t bytes_never_sent;
  uint64_t files_written_through;
  int64_t bytes_given_up;  // on the base, since Sea last looked whether the job needs their room
  int64_t footprint;       // of the files that the job has made and not removed

  void advance_to(Phase next) { phase = std::max(phase, next); }
  [[nodiscard]] bool passes_through() const { return unintercepted || passes_through_for_good; }
  [[nodiscard]] bool writes_through() const { return phase != Phase::caching || passes_through(); }
  [[nodiscard]] bool has_given_up_much() const { return bytes_given_up >= 1 << 20; }
  [[nodiscard]] bool has_unflushed_old_links() const { return old_link_changes != old_link_changes_flushed; }
  [[nodiscard]] bool is_level() const { return level_as_of == local_changes; }
};

// What the job may ask of the mover. Most concern the entry that goes with them, and all below it.
enum class RequestType : uint8_t {
  make_directory,      // so that something can be made in it on the base
  clear,               // apply the tombstones
  flush_earlier,       // something that the base had is about to go
  flush_in_order,      // the job needs the room on the base of what it has given up
  flush,               // `sea flush`
  flush_additions,     // another node is about to destroy something that the base had
  flush_replacements,  // ... and every node has flushed its additions
  flush_for_kernel,    // the kernel is about to open it by name
  flush_libraries,     // the dynamic loader is about to search
  flush_and_evict,     // leave it on the base alone
  flush_directory,     // it and the files in it, since the base is about to be asked about them
  hurry,               // the job has called sync
  end_writing,         // find out whether the job is still writing this file in place
  try_link,            // whether the base lets a file in `source` have a link in this directory
  begin_pass_through,  // flush and evict everything, for an unintercepted process
  review_unintercepted,
  review_moves,       // let go of descriptors that nobody will ask for, since they keep their locks
  report_local_lock,  // the file could not leave its tier, so the job's lock on it excludes no other node
  report_stranded,    // a descriptor, named by its path in /proc, could not follow its file
  fetch,              // the job is about to read it, and will wait for a copy if that is quick
  fetch_library,      // the same for the dynamic loader
  drop_cache_file,    // the file's data may change
  drop_for_metadata,  // ... or only its metadata
  drop_for_lock,
  settle_updates,  // all but the stable ones: see view/base_locks.h
  review_holders,  // find out whether the job still has this file open on the base
  find_software,   // that `process` runs from
  make_room,
  spill_open_file,  // an open file, named by its path in /proc, needs room or another home
  stop_caching,     // flush and evict everything for good
  give_up_table,    // the same, because the table cannot grow
  show_archives,    // see packs.h
  unpack,
  enter_container,
  find_thread,         // its number on the node: see thread_numbers.h
  watch,               // leave it and the names in it on the base alone: see watches.h
  name_unintercepted,  // for a process that joins a pass-through, and needs nothing flushed
};

// Why an open file needs room.
enum class SpaceNeed : uint8_t {
  foreseen,
  last_chance,  // it is about to be mapped, and cannot move after that
  not_memory,   // ... and has holes that are too large to keep in memory
  refused,      // the job is about to see an error
};

struct Request {
  RequestType type;
  Handle<Entry> subject;
  int64_t bytes = 0;      // for make_room and spill_open_file
  SpaceNeed need{};       // for spill_open_file, like the next
  int64_t uncounted = 0;  // what the process's files with no name take of the tier, if it has measured them
  int32_t engine = 0;     // for enter_container, like the next two
  bool loads_library = false;
  int32_t process = 0;
  uint64_t pid_namespace = 0;  // for find_thread: in which `process` is the thread's number
  Handle<Entry> source;        // for try_link
};

struct Reply {
  int error = 0;             // negative
  bool stays_local = false;  // the error is only that a file, although flushed, is in use and cannot leave its tier
  int32_t thread = 0;        // for find_thread, or 0
};

// A thread that is working on the base or waiting for the mover. The first is the mover itself.
struct ClientSlot {
  enum Progress : uint32_t { idle, asked, taken, answered };

  SharedMutex alive;  // held throughout: this is how a death is noticed
  std::array<Handle<Entry>, 2> name_locks;
  bool is_renaming;  // the first locked name, to the second
  JournalSlot rename_record;
  std::atomic<uint32_t> progress;
  uint32_t ticket;
  Request request;
  Reply reply;
  std::array<char, 256> note;
};

// Tells the mover where to look. The tree alone is the truth.
struct Event {
  enum About : uint8_t {
    change,
    read,       // the job is opening the entry's file on the base, or its copy, for the first time
    reread,     // ... or the copy again, after a while
    recheck,    // the job had to ask the base whether the file is still as it was
    listing,    // the job is listing the directory for the first time
    look,       // the job is asking for the file's status for the first time
    input,      // the job has opened the base's file, and has found it to be this large
    unlink,     // a tier's file is left over
    page_miss,  // the job has waited for the page at `size`, in a mapping of the entry's file on the base
  };
  Handle<Local> local;
  Handle<Entry> entry;
  About about = change;
  uint8_t tier = 0;  // for `unlink`, like the next
  Kind kind = Kind::none;
  bool has_original = false;
  int64_t size = 0;
};

// See container.h.
struct Container {
  uint64_t mount_namespace;
  int32_t engine;
  bool is_entered;       // or else its engine is still an unintercepted process
  bool loads_library;    // or else all its programs need sea-loader
  bool has_other_paths;  // for some part of a base
  bool has_read_only;
  Bytes binds;  // for each, "ro" or "rw", its path there, and its path in the base, all ending with a zero
};

// A sample of the names that the job has made and given up again. Names that look alike share a group, so that a rare
// kind is not crowded out.
struct PassingNames {
  struct Name {
    int64_t size;
    bool is_directory;
    bool is_replaced;  // only a version of the file was given up, and the name may live on
    std::array<char, 246> path;
  };
  uint64_t count;
  std::array<uint64_t, 64> offered;  // to each group
  std::array<std::array<Name, 8>, 64> groups;
};

// What did not have to travel, by the means that spared it.
template <class Number>
struct SavingsOf {
  Number archives;
  Number archives_unpacked;
  Number names_packed;
  Number bytes_by_packing;  // negative if the archives are the larger
  Number files_narrowed;
  Number files_not_narrowed;
  Number bytes_by_narrowing;
  Number largest_error;  // the bits of a double
  Number bytes_in_holes;
  Number bytes_by_extending;
  Number files_warmed;
  Number bytes_warmed;
  Number bytes_by_ranges;
};
using Savings = SavingsOf<std::atomic<int64_t>>;

// Kept by the mover and the job, for `sea status` and the summary.
struct Report {
  std::atomic<uint64_t> files_flushed;
  std::atomic<uint64_t> bytes_flushed;
  std::atomic<uint64_t> early_mistakes;  // files of `early` rules that the job went on to change or remove
  std::atomic<uint64_t> names_removed;
  std::atomic<uint64_t> files_sent_in_vain;  // the job made them, and removed them after their flush
  std::atomic<uint64_t> bytes_sent_in_vain;
  std::atomic<uint64_t> files_evicted;
  std::atomic<uint64_t> files_prefetched;
  std::atomic<uint64_t> bytes_prefetched;
  std::atomic<uint64_t> prefetched_files_used;
  std::atomic<uint64_t> prefetched_bytes_used;
  std::atomic<uint64_t> files_copied_on_use;
  std::atomic<uint64_t> copies_opened;
  std::atomic<uint64_t> requests_made_ahead;  // for a status or a listing that the job then wanted
  std::atomic<uint64_t> locals_opened;        // the job's own files, after it made them
  std::atomic<uint64_t> opened_on_base_to_read;
  std::atomic<uint64_t> opened_on_base_to_write;
  std::atomic<Nanoseconds> waited_for_mover;   // by all the job's threads
  std::atomic<Nanoseconds> waited_for_inputs;  // a part of that, like the next
  std::atomic<Nanoseconds> waited_for_room;
  std::atomic<uint64_t> files_from_cache;  // the one that outlives the run
  std::atomic<uint64_t> bytes_from_cache;
  std::atomic<uint64_t> inputs_from_nodes;
  std::atomic<uint64_t> input_bytes_from_nodes;
  std::atomic<uint64_t> bytes_appended;
  std::atomic<uint64_t> bytes_patched;
  std::array<std::atomic<uint64_t>, kMaxOtherMounts> calls_on_other_mounts;
  std::atomic<uint64_t> errors;
  std::array<std::atomic<int64_t>, kMaxTiers> peak;
  Savings savings;
  std::atomic<int64_t> peak_footprint;
  std::atomic<int64_t> peak_memory;               // the job's own
  std::atomic<int64_t> peak_gpu_memory_plus_one;  // 0 if it has not been measured
  std::array<char, 512> last_error;
};

enum class Support : uint8_t { unknown, yes, no };

// See view/base_locks.h.
struct BaseLocks {
  std::atomic<bool> guards_changes;
  std::atomic<bool> has_settled_updates;
  std::atomic<bool> was_refused;
  std::atomic<uint32_t> journals_in_a_row;
  std::atomic<Nanoseconds> last_journal_at;
};

// How far the job has read a file on the base from its start.
struct ReadWithoutGap {
  std::atomic<uint64_t> inode;
  std::atomic<int64_t> end;
  std::atomic<bool> is_mapped;  // in a way that a copy could serve. How far it has been read is then not known here.
};

struct Header {
  uint64_t magic;
  uint32_t layout_version;
  std::atomic<uint32_t> sequence;                 // odd while a transaction is writing
  std::array<std::atomic<uint64_t>, 2> capacity;  // bytes of the table and the journal that have storage
  std::atomic<uint32_t> last_serial;
  std::atomic<uint32_t> outside_changes;  // the job made or moved a name outside the bases
  std::atomic<uint32_t> migrations;       // open files have moved
  std::atomic<uint32_t> migrations_open;  // ... and this many are still held where they were
  std::atomic<uint32_t> containers_entered;
  std::atomic<bool> has_debugger;           // some process of the run may be under ptrace
  std::atomic<bool> announces_calls;        // see intercept/libc/announcing.h
  std::atomic<uint32_t> hindering_filters;  // a process with this many seccomp filters may not be trapped, unless 0
  std::array<std::atomic<uint64_t>, 8> loaded_names;  // see busy_programs.h
  std::atomic<uint32_t> doorbell;
  std::atomic<uint32_t> mover_wants_events;
  std::atomic<Nanoseconds> last_lock_at;  // the job has locked a file on the base, and so may expect another's changes
  std::atomic<uint64_t> bytes_read;       // by the job, from any file, in large steps
  std::atomic<uint64_t> bytes_mapped;     // by the job, in large mappings of files
  std::array<std::atomic<uint64_t>, 16> mapped_devices;  // each plus one; a full array stands for all
  std::array<std::atomic<int64_t>, kMaxTiers> budget;
  std::array<std::array<std::atomic<Support>, 5>, kMaxRoots> attribute_support;  // see view/base_attributes.h
  std::array<std::atomic<int32_t>, kMaxRoots> time_steps;  // nanoseconds between the times that each base can keep
  State state;
  Settings settings;
  // Every process reads these as it starts, and each further page would cost it a fault.
  alignas(kCellBytes) std::array<char, 4096> texts;  // the first that the settings point to
  uint32_t texts_used;
  std::array<std::atomic<uint64_t>, 128> plain_programs;     // see program.cpp
  std::array<std::atomic<uint64_t>, 256> surveyed_programs;  // see view/software.h
  Report report;

  SharedMutex lock;
  std::array<JournalSlot, journal::kLargestRecord / journal::kAlignment + 1> free_journal_slots;  // by size

  // Held, with its id here, by a process that is moving a file which it has locked. See locks.h.
  SharedMutex carrying_locks;
  std::atomic<int32_t> lock_carrier;

  std::array<Handle<Entry>, 4096> renamed;                 // the latest targets of renames and links, for walk.h
  std::array<std::atomic<uint32_t>, 64> keepers_of_order;  // see KeptOrder there
  // Threads that may be asleep in the middle of a transfer from a local file, each at its id modulo the size.
  std::array<std::atomic<int32_t>, 256> transferring_threads;
  std::array<ClientSlot, 128> client_slots;
  PeerChannel peers;
  std::array<Ref<OrphanInode>, 1024> orphan_buckets;
  std::array<Event, 8192> events;
  PassingNames passing;
  std::array<Container, 256> containers;
  std::array<std::atomic<int32_t>, 1024> step_tasks;     // see run/step.h
  std::array<std::atomic<uint64_t>, 256> code_verdicts;  // a file's fingerprint, then a bit: it makes path calls itself
  std::array<std::atomic<uint64_t>, 256> link_verdicts;  // see view/operations/link_support.h
  std::array<std::atomic<uint64_t>, 2048> files_without_calls;  // see intercept/trap/glibc/objects.cpp
  KeyFilter missed_names;                                       // see view/lookup_history.h
  KeyFilter changed_inodes;  // of the base's files that the job has changed or locked
  KeyFilter locked_inodes;
  KeyFilter changed_libraries;                 // by name
  std::atomic<uint32_t> reads_to_spare_flush;  // see intercept/programs/startup_libraries.cpp
  BaseLocks base_locks;
  std::atomic<int64_t> patching_credit;  // see view/operations/updates.cpp
  KeyFilter settled_once;                // of updates that the job has read back
  KeyFilter settled_twice;
  std::array<Ref<Local>, 4096> copies_by_inode;                 // see copies.h
  std::array<std::atomic<uint64_t>, 2048> bytes_read_by_inode;  // see view/usage.h
  std::array<ReadWithoutGap, 64> reads_without_gap;             // likewise
};

}  // namespace sea::view
