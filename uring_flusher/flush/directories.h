// The base's directories, as the mover needs them: made, open, writable, and at last as the job left them.
//
// The mover works relative to open directories, so the job can rename one while files are on their way into it.
#pragma once

#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "support/fd.h"
#include "uring_flusher/common/lookups.h"
#include "uring_flusher/common/name_lock.h"
#include "uring_flusher/io/copier.h"

namespace sea::mover {

struct OpenDirectory {
  std::shared_ptr<Fd> fd;  // null after an error, or with none if the job has removed the directory
  Failure error;

  // Another node has removed it, and perhaps put a file in its place.
  [[nodiscard]] bool is_gone() const { return error.code == ENOENT || error.code == ENOTDIR; }
  [[nodiscard]] At at(const std::string& name) const { return {fd->get(), name.c_str()}; }
};

// An NFS client trusts the names that it knows in a directory until it sees that the directory has changed.
inline Task<> refresh_names(Loop& loop, const OpenDirectory& directory) {
  struct stat status {};
  co_await loop.stat({directory.fd->get(), ""}, status);
  co_return {};
}

// Not every file system can sync a directory, and only a reader can ask it to.
inline bool cannot_sync_directory(int error) {
  return error == ENOENT || error == EINVAL || error == EACCES || error == EOPNOTSUPP;
}

class Directories {
 public:
  enum class Purpose : uint8_t {
    itself,  // made if it is new, and otherwise left alone
    search,  // to reach what is in it
    remove,  // to remove names; never made
    add,     // to add names; made again if the base has lost it
  };

  explicit Directories(Context& context) : context_{context}, semaphore_{context.loop}, creations_{context.loop, 2} {}

  Task<OpenDirectory> open(Handle<Entry> directory, Purpose purpose);
  // After an error that a stale descriptor could explain.
  void close_all() { open_.clear(); }
  // Its name leads to another directory on the base now, or to none. This closes nothing, so it can be under the lock.
  void outdate(Handle<Entry> directory) {
    if (const auto cached = open_.find(directory.serial); cached != open_.end()) cached->second.opened_at = 0;
  }

  // A directory that the mover has made on the base, or has found there.
  struct Made {
    Fd fd;
    struct stat status {};
    mode_t true_mode = 0;
    Nanoseconds empty_at = 0;  // or 0, if it was found
    bool is_ours = false;
    bool has_metadata = false;  // the job's, with all its owner's permissions
  };
  // These three let another make a directory under a temporary name, and then rename it.
  KeyedSemaphore::Entering keep_from_making(Handle<Entry> directory) { return semaphore_.enter(directory.serial); }
  Task<StepResult> make_at(Handle<Entry> directory, const Placed& placed, At at, Made& made);
  bool record_made(Transaction& tx, Handle<Entry> directory, const Made& made);

  // The mover has added or removed a name in it.
  void note_change(Transaction& tx, Ref<Entry> directory);
  // For a new mover: an earlier one may have died before it synced its own, or widened a mode as it had recorded.
  void note_earlier_changes();
  // Makes those changes durable.
  Task<Failure> sync();
  // Gives a directory the mode and times that the job sees. With `let_go`, the base's are shown from then on.
  Task<Failure> finish(Handle<Entry> directory, bool let_go);

 private:
  struct Cached {
    std::shared_ptr<Fd> fd;
    Nanoseconds opened_at;
  };

  std::shared_ptr<Fd> usable(Handle<Entry> directory, Purpose purpose);
  // Nothing if the directory has been renamed meanwhile.
  Task<std::optional<OpenDirectory>> open_once(Handle<Entry> directory, Purpose purpose);
  Task<StepResult> make(Handle<Entry> directory, const Placed& placed, At at, Fd& fd);
  Task<StepResult> learn_mode(Handle<Entry> directory, int fd);
  Task<StepResult> widen_mode(Handle<Entry> directory, int fd, Purpose purpose);
  Task<Failure> sync_one(Handle<Entry> directory);

  Context& context_;
  KeyedSemaphore semaphore_;
  // By parent. The kernel makes them one at a time, and more would only take the places of other requests.
  KeyedSemaphore creations_;
  std::unordered_map<uint32_t, Cached> open_;
  std::unordered_map<uint32_t, Handle<Entry>> unsynced_;
  std::unordered_set<uint32_t> widened_earlier_;  // serials
};

// Gives the job's file or directory another name, and says why: the base's has changed, or must not be replaced.
bool set_aside(Context& context, Handle<Entry> entry, bool has_changed = true);

}  // namespace sea::mover
