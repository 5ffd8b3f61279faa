// Flushes a local file by the cheapest way that is safe.
#pragma once

#include <set>
#include <unordered_map>

#include "uring_flusher/flush/publisher.h"
#include "uring_flusher/flush/updater.h"

namespace sea::mover {

class Flusher {
 public:
  Flusher(Context& context, Directories& directories, Temporaries& temporaries, Copier& copier, WriterProbe& writers)
      : context_{context},
        directories_{directories},
        temporaries_{temporaries},
        writers_{writers},
        writer_{context, copier},
        publisher_{context, directories, temporaries, writer_},
        updater_{context, directories, copier},
        files_{context.loop},
        under_way_{context.loop, context.shares.flushes} {}

  Task<Failure> flush(Handle<Local> local, FlushOptions options);
  // As many of `files` as it can go with it. Each must still be flushed, which costs nothing if it has arrived.
  Task<Failure> make_directory(Handle<Entry> directory, std::vector<Handle<Local>> files, FlushOptions options);
  Task<Failure> try_link(Handle<Entry> from, Handle<Entry> to) { return publisher_.try_link(from, to); }

 private:
  // Tells, for a file that stays open, whether it has changed since its last flush.
  struct Signature {
    uint32_t changes;
    off_t size;
    Nanoseconds ctime;

    static Signature of(const Snapshot& snapshot) {
      const struct stat& status = snapshot.metadata.status;
      return {snapshot.local.content.changes(), status.st_size, to_nanoseconds(status.st_ctim)};
    }
    bool operator==(const Signature&) const = default;
  };

  Task<> publish_whole(Handle<Entry> directory, const std::vector<Handle<Local>>& files, FlushOptions options);
  Task<Failure> flush_once(Snapshot& snapshot);
  Task<Failure> send_update(Snapshot& snapshot, bool unchanged);
  bool keep_as_whole_file(const Snapshot& snapshot);
  Task<> choose_precision(Snapshot& snapshot);
  void count_published(const Snapshot& snapshot);
  void record_clean(Snapshot& snapshot);

  Context& context_;
  Directories& directories_;
  Temporaries& temporaries_;
  WriterProbe& writers_;
  CopyWriter writer_;
  Publisher publisher_;
  Updater updater_;
  KeyedSemaphore files_;
  KeyedSemaphore under_way_;
  std::unordered_map<uint32_t, Signature> checkpoints_;
  std::unordered_map<uint32_t, Sent> extendable_;
  size_t closed_extendable_ = 0;
  std::set<uint32_t> kept_wide_;
};

}  // namespace sea::mover
