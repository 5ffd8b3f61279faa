// A local file as it was at one instant, and its way to the base.
#pragma once

#include "uring_flusher/common/writer_probe.h"
#include "uring_flusher/encode/narrowing.h"
#include "uring_flusher/flush/temporaries.h"

namespace sea::mover {

// How many small files are on their way to a file's directory, and how many files there are in all.
struct Crowd {
  size_t here = 1;
  size_t everywhere = 1;
};

struct FlushOptions {
  bool scratch_too = false;
  // Flushes what the file holds now even if the job is still changing it. Otherwise such a copy is dropped.
  bool insist = false;
  // Nothing need be done for changes made after this time.
  Nanoseconds as_of = kNever;
  // It may replace what the job had given up by this time. The caller has seen to what must precede that.
  Nanoseconds replaces_until = kNever;
  // The base has no room for a second copy, so one that the job has only updated is updated there too.
  bool in_place = false;
  Crowd crowd;
};

struct Snapshot {
  struct Target {
    Handle<Entry> entry;
    Handle<Entry> parent;
    OpenDirectory directory;
    Temporaries::Name temporary;
    std::optional<struct stat> own_copy;  // if the base would not link this name to the first
  };

  Handle<Local> handle;
  FlushOptions options;
  Local local{};
  Nanoseconds taken_at = 0;
  Fd source;
  std::string link_target;
  Metadata metadata;
  struct stat shown {};  // what the job sees of that
  bool has_writer = false;
  bool may_grow = false;    // so its next flush may be able to extend this copy
  bool all_flushed = true;  // the base has some version under each name
  bool settled = false;     // its last change is old enough for the next to show in its times
  std::vector<Target> targets;
  struct stat on_base {};
  bool may_narrow = true;  // by the rules of all its names
  std::optional<NarrowedArray> narrowed;
  std::optional<Fingerprints> prints;
  bool sent = false;  // its data, and not only its metadata

  // Fills in all that follows `options`, up to `targets`. Nothing if there is nothing to flush.
  std::optional<StepResult> take(view::Table& table, WriterProbe& writers);
  // Whether a copy of it is still of use.
  [[nodiscard]] bool is_current(const view::Table& table) const;
  // Has the job see the local file's times, and this inode number, on the base's. Needs a successful reserve().
  void show_as_local(Transaction& tx, Handle<Entry> name, const struct stat& copy, uint64_t shown_inode) const;
  // Records that its copy is about to be renamed to this name.
  void begin_rename(Transaction& tx, const Target& target) const;
  // Records that the base has it, as `on_base`, at this name. Needs a successful reserve().
  void record_name(Transaction& tx, const Target& target) const;
  [[nodiscard]] const struct stat& copy_at(const Target& target) const {
    return target.own_copy ? *target.own_copy : on_base;
  }
};

// The base's file at this name has gone, and the job sees a local one there with this inode number.
void forget_replaced_inode(Transaction& tx, Ref<Entry> name, view::Identity replaced, uint64_t shown_inode);

}  // namespace sea::mover
