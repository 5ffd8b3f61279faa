// The state machines of names, files and directories. docs/architecture.md draws them.
//
// A state changes only through a named transition here, which checks the state that it starts from. The first state of
// each machine is zero, as in a new record. What must hold between machines is in invariants.cpp.
#pragma once

#include <algorithm>
#include <cstdint>

#include "support/sys.h"

namespace sea::view {

// Ends the process in a run that checks its invariants, as the tests' runs do. Any other run goes on.
void report_broken_rule(const char* rule);
inline void expect(bool holds, const char* rule) {
  if (!holds) [[unlikely]]
    report_broken_rule(rule);
}

// Who decides what the job sees at a name.
class NameState {
 public:
  [[nodiscard]] bool has_local() const { return state_ == local || state_ == flushed; }
  [[nodiscard]] bool is_flushed() const { return state_ == flushed; }
  [[nodiscard]] bool is_tombstone() const { return state_ == tombstone || state_ == archive_tombstone; }
  [[nodiscard]] bool is_archive() const { return state_ == archive || state_ == archive_tombstone; }
  [[nodiscard]] bool is_foreign() const { return state_ == foreign; }

  void attach() { go(!has_local() && !is_foreign(), local, "attach a file to a free name"); }
  void flush() { go(has_local(), flushed, "flush a local name"); }
  void fall_behind() { go(has_local(), local, "outdate a local name"); }
  void detach() { go(has_local(), base, "detach a local name"); }
  void remove() { go(!has_local() && !is_foreign(), is_archive() ? archive_tombstone : tombstone, "remove a name"); }
  void restore() { go(is_tombstone(), is_archive() ? archive : base, "restore a tombstone"); }
  void show_as_directory() { go(!has_local(), is_tombstone() ? archive_tombstone : archive, "show an archive"); }
  void show_as_file() { go(is_archive(), is_tombstone() ? tombstone : base, "release an archive"); }
  void exclude() { go(state_ == base || is_foreign(), foreign, "exclude a name of the base's"); }
  void lose_base() { state_ = has_local() ? local : is_foreign() ? foreign : base; }

 private:
  enum State : uint8_t {
    base,       // whatever the base has, which may be nothing
    local,      // a local file, which the base lacks under this name
    flushed,    // a local file, of which the base has some version under this name
    tombstone,  // nothing, although the base may still have something
    archive,    // the base's archive, which shows as the directory beside it
    archive_tombstone,
    foreign,  // a mount point or a tier, below which nothing is managed
  };
  void go(bool allowed, State next, const char* rule) { expect(allowed, rule), state_ = next; }
  State state_ = base;
};

// The sole right to change a name on the base: see view/name_locks.h.
class NameLockState {
 public:
  static constexpr size_t kMoverSlot = 0;

  [[nodiscard]] bool is_held() const { return holder_ != 0; }
  [[nodiscard]] bool is_held_by(size_t slot) const { return holder_ == slot + 1; }
  [[nodiscard]] bool is_held_by_job() const { return is_held() && !is_held_by(kMoverSlot); }
  [[nodiscard]] size_t slot() const { return holder_ - 1U; }

  void acquire(size_t slot) { expect(!is_held(), "lock a free name"), holder_ = static_cast<uint8_t>(slot + 1); }
  void release() { expect(is_held(), "unlock a locked name"), holder_ = 0; }

 private:
  uint8_t holder_ = 0;
};

// The mover's changes to the base that have begun at a name, and whose outcome is not known. A failed one can be
// followed by another kind, so there may be several.
class BaseChange {
 public:
  [[nodiscard]] bool is_creating() const { return creating_; }    // a directory or an empty file may be there
  [[nodiscard]] bool is_renaming() const { return renaming_; }    // a temporary file may have taken the name
  [[nodiscard]] bool is_extending() const { return extending_; }  // the file may have grown
  [[nodiscard]] bool in_doubt() const { return creating_ || renaming_; }

  void begin_create() { creating_ = true; }
  void begin_rename() { renaming_ = true; }
  void begin_extend() { extending_ = true; }
  void resolve_rename() { expect(renaming_, "resolve a rename in doubt"), renaming_ = false; }
  // What the base has is known again.
  void settle() { *this = {}; }

 private:
  bool creating_ : 1 = false;
  bool renaming_ : 1 = false;
  bool extending_ : 1 = false;
};

// Where the thing at a name came from.
class Origin {
 public:
  // Whether this run made what the base has here.
  [[nodiscard]] bool is_created() const { return state_ == created || state_ == replacement; }
  // Whether the name stands for something that the base had before the run, and so is never scratch.
  [[nodiscard]] bool must_persist() const { return state_ == displaced || state_ == replacement; }

  void create() { state_ = must_persist() ? replacement : created; }
  void disown() { state_ = must_persist() ? displaced : found; }
  // Another name has taken its place, and that of whatever it stood for.
  void vacate() { expect(!is_created(), "vacate a name that the base lacks"), state_ = found; }
  void persist() { state_ = is_created() ? replacement : displaced; }

 private:
  enum State : uint8_t { found, created, displaced, replacement };
  State state_ = found;
};

// How far the job has gone with the base's own file. Each state includes those before it.
class BaseUse {
 public:
  [[nodiscard]] bool is_opened() const { return state_ >= opened; }
  [[nodiscard]] bool is_written() const { return state_ >= written; }
  [[nodiscard]] bool is_unsynced() const { return state_ == unsynced; }
  // Whether the job has changed it in any way, so that what was known of it may be out of date.
  [[nodiscard]] bool is_altered() const { return altered_; }
  // Whether it has been opened since the mover began to look for its holders, or the mover is not looking.
  [[nodiscard]] bool is_claimed() const { return is_opened() && !is_in_question_; }
  [[nodiscard]] bool is_often_reopened() const { return reopenings_ == kOften; }

  void alter() { altered_ = true; }
  void open() { state_ = std::max<State>(state_, opened), is_in_question_ = false; }
  void write() { open(), state_ = unsynced, altered_ = true; }
  void count_reopening() { reopenings_ = std::min<uint8_t>(reopenings_ + 1, kOften) & kOften; }
  void begin_sync() { expect(is_unsynced(), "sync a file that was written"), state_ = written; }
  // It is synced and has no writer, so any later change to it is someone else's.
  void end_writing() { expect(state_ == written, "end the writing of a synced file"), state_ = opened; }
  void question() { is_in_question_ = true, reopenings_ = 0; }
  // The name leads to another inode now, or to none, or nobody has the file open.
  void reset() { *this = {}; }

 private:
  static constexpr uint8_t kOften = 7;
  enum State : uint8_t {
    unused,
    opened,    // perhaps still open, so it must keep its inode
    written,   // ... and perhaps changing in place
    unsynced,  // ... since the mover last synced it
  };
  State state_ : 2 = unused;
  bool altered_ : 1 = false;
  bool is_in_question_ : 1 = false;
  uint8_t reopenings_ : 3 = 0;
};

// Whether the job has asked the kernel for the events of a file or a directory: see view/watches.h.
enum class Watch : uint8_t {
  none,
  held,
  unseen,   // the mover's last look at /proc found no such watch
  lasting,  // /proc does not show this kind, so it is never known to have ended
};

// Whether this node is known to hold a name among the nodes of its step: see view/peers.h.
enum class Hold : uint8_t {
  none,
  held,
  in_place,  // ... and other nodes may have the base's file open to write
};

// What the last listing found at a name that another node holds.
enum class Elsewhere : uint8_t { nothing, present, removed };

// What the base lacks of a local file.
class Content {
 public:
  [[nodiscard]] bool is_dirty() const { return state_ != clean; }
  [[nodiscard]] bool is_data_dirty() const { return state_ >= data_dirty; }
  [[nodiscard]] bool is_truncated() const { return state_ == truncated; }
  [[nodiscard]] bool is_urgent() const { return urgent_; }
  // The time of the oldest change that the base lacks.
  [[nodiscard]] Nanoseconds dirty_since() const { return dirty_since_; }
  // Counts anything that a flush in progress could miss.
  [[nodiscard]] uint32_t changes() const { return changes_; }
  // Counts what would make such a flush a mixture of two versions.
  [[nodiscard]] uint32_t truncations() const { return truncations_; }

  void change_metadata(Nanoseconds now) { change(metadata_dirty, now); }
  void change_data(Nanoseconds now) { change(data_dirty, now); }
  void truncate(Nanoseconds now) { change(truncated, now), ++truncations_; }
  // A truncation counts before and after it is made, since a flush could begin in between.
  void end_truncation() { ++truncations_; }
  // The job has called fsync.
  void hurry() { expect(is_dirty(), "hurry a dirty file"), urgent_ = true; }
  // The base has the file as it was in `flushed`, which was taken at this time, but there may be more.
  void checkpoint(const Content& flushed, Nanoseconds taken_at) {
    state_ = std::max<State>(state_, metadata_dirty);
    if (is_truncated() && flushed.truncations_ == truncations_) state_ = data_dirty;
    dirty_since_ = taken_at;
    urgent_ = false;
  }
  void become_clean(const Content& flushed) {
    expect(flushed.changes_ == changes_, "clean a file that has not changed since its flush");
    state_ = clean;
    dirty_since_ = 0;
    urgent_ = false;
  }

 private:
  enum State : uint8_t { clean, metadata_dirty, data_dirty, truncated };
  void change(State least, Nanoseconds now) {
    if (!is_dirty()) dirty_since_ = now;
    state_ = std::max<State>(state_, least);
    ++changes_;
  }
  Nanoseconds dirty_since_ = 0;
  uint32_t changes_ = 0;
  uint32_t truncations_ : 23 = 0;
  bool urgent_ : 1 = false;
  State state_ = clean;
};

// Where a local file's bytes came from.
class Source {
 public:
  // Why a read-cache file was fetched.
  enum class Cause : uint8_t { rule, guess, use };

  [[nodiscard]] bool is_touched() const { return state_ == touched; }
  [[nodiscard]] bool is_unpacked() const { return state_ == unpacked; }
  [[nodiscard]] bool is_appending() const { return state_ == appending; }
  [[nodiscard]] bool is_patching() const { return state_ == patching; }
  [[nodiscard]] bool is_update() const { return state_ == appending || state_ == patching; }
  [[nodiscard]] bool is_cache() const { return state_ >= filling; }
  [[nodiscard]] bool is_filling() const { return state_ == filling; }
  [[nodiscard]] bool is_stale() const { return state_ == stale; }
  // For a cache file: no rule asked for it, it was fetched before the job opened it, and the job has opened it.
  [[nodiscard]] bool is_speculative() const { return cause_ != Cause::rule; }
  [[nodiscard]] bool is_prefetched() const { return cause_ != Cause::use; }
  [[nodiscard]] bool is_used() const { return used_; }
  // ... no other fetch may displace it.
  [[nodiscard]] bool is_kept() const { return kept_; }
  // ... the base's file had changed so lately that a further change might leave its times as they are.
  [[nodiscard]] bool is_doubtful() const { return doubtful_; }

  void touch() { go(state_ == job, touched, "touch a new file"); }
  void unpack() { go(!is_cache(), unpacked, "unpack into a file of the job's"); }
  void take_over() { go(!is_cache(), job, "change a file of the job's"); }
  void begin_fill(Cause cause) { go(state_ == job, filling, "fill a new file"), cause_ = cause; }
  void end_fill(bool doubtful) { go(is_filling(), valid, "complete a filling cache file"), doubtful_ = doubtful; }
  void keep() { expect(used_, "keep a cache file that was used"), kept_ = true; }
  void gather_appends() { go(state_ == job, appending, "gather appends in a new file"); }
  void gather_patches() {
    go(state_ == job || state_ >= valid, patching, "gather changes in a new file or a complete copy"), kept_ = false;
  }
  void invalidate() { go(state_ >= valid, stale, "invalidate a complete cache file"); }
  void use() { expect(state_ >= valid, "use a complete cache file"), used_ = true; }

 private:
  enum State : uint8_t {
    job,
    touched,    // made by "open or create", which would have opened another node's file had it known of one
    unpacked,   // still as an archive has it
    appending,  // only its end counts, which is to be appended to the base's file
    patching,   // only what differs from its original counts, which is to be written into the base's file
    filling,    // this and the next two are read-cache files, for which the base stays the truth
    valid,
    stale,
  };
  void go(bool allowed, State next, const char* rule) { expect(allowed, rule), state_ = next; }
  State state_ : 3 = job;
  Cause cause_ : 2 = Cause::rule;
  bool used_ : 1 = false;
  bool kept_ : 1 = false;
  bool doubtful_ : 1 = false;
};

// How the job has come to what a local file holds, since the file got its name or was last truncated.
class WriteHistory {
 public:
  // It would not have been made if the name had been taken.
  [[nodiscard]] bool is_exclusive() const { return exclusive_; }
  // The job has opened it again to write, keeping what it held.
  [[nodiscard]] bool is_reopened() const { return reopened_; }

  void create_exclusively() { exclusive_ = true; }
  void reopen() { reopened_ = true; }
  void start_over() { *this = {}; }

 private:
  bool exclusive_ : 1 = false;
  bool reopened_ : 1 = false;
};

// Where a local file's mode came from. On some bases chmod replaces an inherited ACL, so the mover calls it only where
// the job did.
class ModeOrigin {
 public:
  [[nodiscard]] bool is_from_creation() const { return state_ == created; }
  [[nodiscard]] bool is_from_chmod() const { return state_ == changed; }
  // For one that is from its creation: the permissions that the job asked for, before its umask.
  [[nodiscard]] mode_t asked() const { return asked_; }

  void create(mode_t asked) { state_ = created, asked_ = asked & 0777; }
  void chmod() { state_ = changed; }
  // The job has set an NFSv4 ACL. The base then works out the mode, as it does at a creation.
  void set_acl() { create(0); }

 private:
  enum State : uint16_t { copied, created, changed };
  State state_ : 2 = copied;
  uint16_t asked_ : 9 = 0;
};

// What the base has had of a local file.
class FlushRecord {
 public:
  [[nodiscard]] bool ever_flushed() const { return ever_flushed_; }
  // Whether the base may have it with less precision, so that the local file must stay.
  [[nodiscard]] bool is_lossy() const { return lossy_; }

  void arrive() { ever_flushed_ = true; }
  void begin_lossy_flush() { lossy_ = true; }
  void end_exact_flush() { lossy_ = false; }

 private:
  bool ever_flushed_ : 1 = false;
  bool lossy_ : 1 = false;
};

// Whether the job has mapped a local file. Stores through a mapping need not change the file's times.
class Mapping {
 public:
  [[nodiscard]] bool ever_mapped() const { return state_ != never; }
  [[nodiscard]] bool is_writable() const { return state_ == writable; }

  void map(bool to_write) { state_ = std::max(state_, to_write ? writable : readable); }
  void lose_writers() { state_ = std::min(state_, readable); }

 private:
  enum State : uint8_t { never, readable, writable };
  State state_ = never;
};

// What the mover is doing to a file in its tier. A job that finds another turn() after a change makes it again.
class TierAccess {
 public:
  [[nodiscard]] bool is_moving() const { return moving_; }
  // Whether the mover has added its owner's read permission, for as long as it takes to open the file.
  [[nodiscard]] bool is_mode_widened() const { return widened_; }
  [[nodiscard]] bool is_still() const { return !moving_ && !widened_; }
  [[nodiscard]] uint8_t turn() const { return turn_; }

  void begin_move() { expect(!moving_, "move a file that is not moving"), moving_ = true; }
  void end_move() { expect(moving_, "end a move"), moving_ = false; }
  void widen_mode() { expect(!widened_, "widen a file's own mode"), widened_ = true, ++turn_; }
  void restore_mode() { expect(widened_, "restore a widened file"), widened_ = false; }

 private:
  bool moving_ : 1 = false;
  bool widened_ : 1 = false;
  uint8_t turn_ = 0;
};

// Whose times and link count the job sees for a directory. Its own hide the mover's work in it.
class DirectoryTimes {
 public:
  [[nodiscard]] bool are_own() const { return state_ == own || are_dirty(); }
  // Nothing in the run has changed them, so a recent look at the base can answer for them.
  [[nodiscard]] bool are_untouched() const { return state_ == untouched; }
  [[nodiscard]] bool are_dirty() const { return state_ == own_dirty; }

  void change() { state_ = own_dirty; }
  void change_on_base() { expect(!are_own(), "leave a directory's times to the base"), state_ = base; }
  void flush() { expect(are_own(), "flush a directory's own times"), state_ = own; }
  void give_up() { expect(state_ == own, "give up flushed times"), state_ = base; }

 private:
  enum State : uint8_t { untouched, base, own, own_dirty };
  State state_ = untouched;
};

// Whether the base's directory has owner permissions beyond those that the job sees, for the mover's sake.
class DirectoryMode {
 public:
  [[nodiscard]] bool is_widened() const { return widened_; }

  void widen() { expect(!widened_, "widen a directory's own mode"), widened_ = true; }
  void restore() { expect(widened_, "restore a widened directory"), widened_ = false; }

 private:
  bool widened_ = false;
};

// A directory and its archive: see view/packs.h.
class PackState {
 public:
  [[nodiscard]] bool has_archive() const { return state_ != plain; }
  [[nodiscard]] bool is_sealed() const { return state_ == sealed; }
  [[nodiscard]] bool is_incomplete() const { return state_ == incomplete; }
  [[nodiscard]] bool is_changed() const { return changed_; }
  [[nodiscard]] bool is_being_packed() const { return packing_; }

  void seal() { state_ = sealed; }
  void unseal() { expect(is_sealed(), "unseal a sealed directory"), state_ = open; }
  void lose_member() { expect(has_archive() && !is_sealed(), "lose an unpacked member"), state_ = incomplete; }
  void lose_archive() { state_ = plain, changed_ = true; }
  void change() { changed_ = true; }
  void forget_changes() { changed_ = false; }
  void begin_pack() { expect(!is_sealed(), "pack an open directory"), packing_ = true; }
  void gain_archive() { state_ = state_ == plain ? open : state_; }
  void end_pack() { expect(packing_, "end a pack"), packing_ = false, gain_archive(); }

 private:
  enum State : uint8_t {
    plain,
    sealed,      // shown, and not yet unpacked
    open,        // it has all of its archive's members
    incomplete,  // it may lack some, and so may not replace the archive
  };
  State state_ : 2 = plain;
  bool changed_ : 1 = false;  // here or below, since it was packed or unpacked
  bool packing_ : 1 = false;
};

// How far a run's results can be trusted. It never improves.
class Integrity {
 public:
  // Sea has told the user of a result that may be wrong, and the run cannot end with status 0.
  [[nodiscard]] bool is_suspect() const { return state_ >= suspect; }
  // Files have vanished from a tier, or writes from the base, so nothing that the base had before may be given up.
  [[nodiscard]] bool has_lost_files() const { return state_ == files_lost; }

  void doubt() { state_ = std::max(state_, suspect); }
  void lose_files() { state_ = files_lost; }

 private:
  enum State : uint8_t { sound, suspect, files_lost };
  State state_ = sound;
};

}  // namespace sea::view
