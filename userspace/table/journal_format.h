// The journal: what `sea recover` needs to know of a run's names, in a file apart from the table. This is a stored
// format. Any change to it needs a new kVersion, a reader for the old one, and a new sample in tests/formats.
//
// After the Head come records, back to back, up to Run::end. Each is rewritten in place when its subject changes, and
// has a checksum, so damage costs only the records that it hits. Records name each other by ids, which are never zero.
// Numbers are little-endian.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>

namespace sea::view::journal {

inline constexpr uint64_t kMagic = 0x0a6c6e6a'20616573;  // "sea jnl\n"
inline constexpr uint32_t kVersion = 3;                  // of a run's directory; version 1 had only a table
// Version 2 lacks software trees and updates, and is otherwise the same.
inline constexpr uint32_t kOldestVersion = 2;
inline constexpr size_t kAlignment = 16;
inline constexpr size_t kLargestRecord = 320;

// The undo log holds what an unfinished transaction has overwritten. Each piece is padded to 8 bytes and followed by
// its mark, since the log is read backwards. A reader puts back the pieces that belong to the journal, and ignores the
// rest.
struct UndoMark {
  static constexpr uint8_t kJournal = 0;
  uint64_t offset : 40;
  uint64_t size : 16;
  uint64_t target : 8;
};

struct Head {
  uint64_t magic;
  uint32_t version;
  std::atomic<uint32_t> undo_size;
  std::array<char, 48 * 1024 - 16> undo;
};

// Calls `visit` with each mark in a log and the bytes that it saved, the latest first.
template <class Visit>
void for_each_undo_mark(const char* log, size_t end, const Visit& visit) {
  for (UndoMark mark{}; end >= sizeof mark;) {
    std::memcpy(&mark, log + end - sizeof mark, sizeof mark);
    const size_t step = sizeof mark + (size_t{mark.size} + 7) / 8 * 8;
    if (step > end) return;
    visit(mark, log + (end -= step));
  }
}

enum class Type : uint8_t { free = 1, run, name, file, directory, temporary, rename };

struct Label {
  uint32_t checksum;
  Type type;
  uint8_t units;  // the record's size, in kAlignment
  uint16_t flags;
};

constexpr uint16_t flag_if(bool holds, uint16_t flag) { return holds ? flag : uint16_t{0}; }

// Of a record's bytes after the checksum itself.
inline uint32_t checksum_of(const char* record, size_t size) {
  uint64_t sum = kMagic;
  for (size_t at = 0; at < size; at += sizeof sum) {
    uint64_t word = 0;
    std::memcpy(&word, record + at, sizeof word);
    sum = (sum ^ (at == 0 ? word >> 32 : word)) * 0x9e3779b97f4a7c15;
    sum ^= sum >> 29;
  }
  return static_cast<uint32_t>(sum ^ sum >> 32);
}

enum class Kind : uint8_t { none, file, directory, symlink, special };

// One state of a file on the base.
struct Version {
  uint64_t inode;
  int64_t size;   // negative if unknown
  int64_t mtime;  // in nanoseconds, as all times here
};

struct Free {
  Label label{.type = Type::free};
  uint64_t next = 0;
};

// The first record.
struct Run {
  enum Flag : uint16_t {
    is_over = 1,
    is_suspect = 2,
    has_lost_files = 4,
    has_unsynced_pass_through = 8,
    is_clearing_packs = 16,
    has_cleared_packs = 32,
    lacks_records = 64,  // the journal could not grow, or was made from a damaged one
    has_heirs = 128,     // the job has given up something that the base had
    has_untracked_writes = 256,
  };
  Label label{.type = Type::run};
  uint64_t end = 0;
  // Files that had been dirty since the first of these times were deleted by the second, or 0. Like the other times
  // that give the order of the job's changes, they are of a clock that starts anywhere.
  int64_t abandoned_since = 0;
  int64_t abandoned_at = 0;
};

// Its text follows. The base alone speaks for a name that has no record.
struct Name {
  enum Flag : uint16_t {
    is_tombstone = 1,
    is_flushed = 2,
    is_archive = 4,
    is_created = 8,
    must_persist = 16,
    is_creating = 32,
    is_renaming = 64,
    is_extending = 128,
    is_written = 256,
    is_foreign = 512,
    was_free = 1024,  // when its file took it, so whatever the base has there is a version of that file
  };
  Label label{.type = Type::name};
  uint32_t id = 0;
  uint32_t parent = 0;  // 0 for the root of a base, whose id is its place in the manifest, from 1
  uint32_t file = 0;    // or 0
  Kind on_base = Kind::none;
  uint8_t text_size = 0;
  uint16_t unused = 0;
  Version version{};
  int64_t hidden_at = 0;  // when the job removed or replaced what the base has here, or 0 if that is not known
};

// A file, link or placeholder in a tier. Its name there ends with a hyphen and its id, in hexadecimal.
struct File {
  enum Flag : uint16_t {
    is_dirty = 1,
    is_data_dirty = 2,
    is_touched = 4,
    is_unpacked = 8,
    ever_flushed = 16,
    is_lossy = 32,
    is_mode_widened = 64,  // its owner's read permission is not the job's
    is_truncated = 128,
    has_mode_from_creation = 256,
    has_mode_from_chmod = 512,
    is_appending = 1024,  // an Update follows, in the same record
    is_patching = 2048,   // only what differs from the file with its id among the originals is to be written
  };
  Label label{.type = Type::file};
  uint32_t id = 0;
  Kind kind = Kind::none;
  uint8_t tier = 0;
  uint16_t asked_mode = 0;       // at its creation, before the umask
  int64_t dirty_since = 0;       // or 0 if that is not known
  uint32_t base_attributes = 0;  // see view/base_attributes.h
  uint32_t unused = 0;
};

// The base has what was appended to a file up to `sent`. Unless `sending` is 0 it may also have some or all of what
// follows up to there, and then no earlier than `base_size`.
struct Update {
  int64_t sent = 0;
  int64_t sending = 0;
  int64_t base_size = 0;
};

struct Directory {
  enum Flag : uint16_t {
    has_own_times = 1,
    has_dirty_times = 2,
    is_mode_widened = 4,
    has_default_acl = 8,
    has_archive = 16,
    is_sealed = 32,
    is_incomplete = 64,
    is_changed = 128,
    is_being_packed = 256,
    has_movers_changes = 512,
  };
  Label label{.type = Type::directory};
  uint32_t name = 0;
  uint32_t mode = 0;
  uint32_t owner = 0;
  uint32_t group = 0;
  int64_t atime = 0;
  int64_t mtime = 0;
  uint64_t unused = 0;
};

// A name that the mover may have made on the base. Its text comes from the run's id and its own.
struct Temporary {
  Label label{.type = Type::temporary};
  uint32_t id = 0;
  uint32_t directory = 0;
  uint32_t target = 0;       // the name that it may have been renamed to, or 0
  uint32_t lock_holder = 0;  // if not 0, this stands for a lock file that leads to the temporary name with that id
  Version version{};
  uint64_t lock_key = 0;  // from which the lock file has its name
  uint64_t unused = 0;
};

// A rename on the base that the job has begun.
struct Rename {
  Label label{.type = Type::rename};
  uint32_t source = 0;
  uint32_t target = 0;
};

static_assert(sizeof(Run) == 32 && sizeof(Name) == 56 && sizeof(File) == 32 && sizeof(Directory) == 48 &&
              sizeof(Temporary) == 64 && sizeof(Rename) == 16 && sizeof(Head) % 4096 == 0);

}  // namespace sea::view::journal
