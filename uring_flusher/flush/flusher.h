// Puts a local file on the base.
//
// Invariant: wherever we die, each of its names on the base leads to a whole version of it, or to what was
// there before. So the order is: temporary name, data, metadata, sync, close, and only then the rename.
#pragma once

#include <set>
#include <unordered_map>

#include "uring_flusher/common/holders.h"
#include "uring_flusher/encode/narrowing.h"
#include "uring_flusher/flush/temporaries.h"

namespace sea::mover {

struct FlushOptions {
  bool scratch_too = false;
  // Saves what the file holds now even if the job is still changing it. Otherwise such a copy is dropped.
  bool insist = false;
  // Nothing need be done for changes made after this time.
  Nanoseconds as_of = kNever;
};

class Flusher {
 public:
  Flusher(Context& context, Directories& directories, Temporaries& temporaries, Copier& copier, WriterProbe& writers)
      : context_{context},
        directories_{directories},
        temporaries_{temporaries},
        copier_{copier},
        writers_{writers},
        files_{context.loop},
        renames_{context.loop, kRenamesPerDirectory} {}

  Task<IoError> flush(Handle<Local> local, FlushOptions options);

 private:
  // The kernel takes them one at a time, and the job may be waiting for any name that is locked.
  static constexpr size_t kRenamesPerDirectory = 2;

  // Tells, for a file that stays open, whether it has changed since its last copy.
  struct Signature {
    uint32_t changes;
    off_t size;
    Nanoseconds ctime;
    bool operator==(const Signature&) const = default;
  };
  // A checkpoint that the next copy may be able to extend.
  struct Sent {
    view::Version version;
    Fingerprints prints;
  };
  struct Target {
    Handle<Entry> entry;
    Handle<Entry> parent;
    OpenDirectory directory;
    Temporaries::Name temporary;
  };
  // A file as it was at one instant, and its way to the base.
  struct Snapshot {
    Handle<Local> handle;
    FlushOptions options;
    Local local{};
    Nanoseconds taken_at = 0;
    Fd source;
    std::string link_target;
    Metadata metadata;
    bool has_writer = false;
    bool all_published = true;
    bool settled = false;  // its last change is old enough for the next to show in its times
    std::vector<Target> targets;
    struct stat published {};
    bool may_narrow = true;  // by the rules of all its names
    std::optional<NarrowedArray> narrowed;
    std::optional<Fingerprints> prints;
    bool sent = false;  // its data, and not only its metadata

    [[nodiscard]] Signature signature() const {
      return {local.changes, metadata.status.st_size, to_nanoseconds(metadata.status.st_ctim)};
    }
  };

  long take_snapshot(Snapshot& copy);
  [[nodiscard]] bool is_current(const Snapshot& copy) const;
  Task<IoError> flush_once(Snapshot& copy);
  Task<StepResult> update_metadata(Snapshot& copy);
  Task<StepResult> extend(Snapshot& copy, Sent sent);
  Task<> choose_precision(Snapshot& copy);
  void count_published(const Snapshot& copy);
  Task<IoError> touch(Snapshot& copy);
  Task<IoError> publish(Snapshot& copy);
  Task<StepResult> write_file(Snapshot& copy, Target& target);
  Task<StepResult> write_link(Snapshot& copy, Target& target);
  Task<StepResult> rename_into_place(Snapshot& copy, Target& target);
  Task<StepResult> rename_under_lock_file(Snapshot& copy, Target& target);
  void record_name(Transaction& tx, const Snapshot& copy, Ref<Entry> entry);
  void record_clean(Snapshot& copy);

  Context& context_;
  Directories& directories_;
  Temporaries& temporaries_;
  Copier& copier_;
  WriterProbe& writers_;
  KeyedSemaphore files_;
  KeyedSemaphore renames_;
  std::unordered_map<uint32_t, Signature> checkpoints_;
  std::unordered_map<uint32_t, Sent> extendable_;
  std::set<uint32_t> kept_wide_;
};

}  // namespace sea::mover
