// Brings the base level with some or all of the view, now, for someone who is waiting.
#pragma once

#include "uring_flusher/flush/in_place_files.h"
#include "uring_flusher/pack/packer.h"
#include "uring_flusher/schedule/batch_pass.h"
#include "uring_flusher/schedule/flush_scheduler.h"
#include "uring_flusher/space/evictor.h"

namespace sea::mover {

class Barrier {
 public:
  struct Progress {
    size_t changes = 0;
    size_t changes_done = 0;
    uint64_t bytes = 0;
    uint64_t copied_before = 0;
  };

  Barrier(Context& context, FlushScheduler& scheduler, Directories& directories, Temporaries& temporaries,
          Flusher& flusher, Remover& remover, InPlaceFiles& in_place, Packer& packer, Evictor& evictor,
          const Copier& copier)
      : context_{context},
        scheduler_{scheduler},
        directories_{directories},
        temporaries_{temporaries},
        flusher_{flusher},
        remover_{remover},
        in_place_{in_place},
        packer_{packer},
        evictor_{evictor},
        copier_{copier},
        one_in_order_{context.loop} {}

  // Each gives the first failure, after doing all that can safely be done in spite of it.
  // With Goal::evict, Reason::in_use means that a file has been flushed but must stay local too.
  Task<Failure> reach(Goal goal);
  // For part of what is dirty. Unless `insist`, files that are still being written are left.
  Task<Failure> run_part(Batch batch, bool insist);
  // Flushes all that the job has written so far, so that something older may go.
  Task<Failure> flush_earlier();
  // For a base that has no room: see ordered_flush.h. False if that was no help.
  Task<bool> flush_in_order(Nanoseconds until);
  // Makes durable all that has reached the base, whoever put it there. The job's own writes count up to `as_of`.
  Task<Failure> sync(Nanoseconds as_of = kNever);
  // The same before something that the base had is destroyed. Other nodes may hold what the job made of it.
  Task<Failure> sync_to_destroy(Nanoseconds as_of = kNever);
  // This node's part in that, which waits for no other node.
  Task<Failure> flush_for_peer(bool with_replacements);
  Task<Failure> end_writing(Handle<Entry> entry) { return in_place_.end_writing(entry); }
  Task<Failure> review_holders(Handle<Entry> entry) { return in_place_.review_holders(entry); }
  Task<Failure> try_link(Handle<Entry> from, Handle<Entry> to) { return flusher_.try_link(from, to); }

  // Of the latest pass over every base.
  [[nodiscard]] const Progress& progress() const { return progress_; }

 private:
  Task<Failure> run(Batch batch, bool insist, Progress* progress = nullptr);
  Task<Failure> make_changes(const Batch& batch, bool insist, Progress* progress);
  Task<Failure> pack_first(const Batch& batch, bool insist, Progress* progress);
  Task<Failure> make_pass(const Batch& batch, bool insist, Progress* progress, Batch* rest = nullptr,
                          bool is_last = false);
  Task<Failure> finish_directories(const Goal& goal);
  Batch select_earlier();
  bool is_all_evicted(const Goal& goal);

  Context& context_;
  FlushScheduler& scheduler_;
  Directories& directories_;
  Temporaries& temporaries_;
  Flusher& flusher_;
  Remover& remover_;
  InPlaceFiles& in_place_;
  Packer& packer_;
  Evictor& evictor_;
  const Copier& copier_;
  Progress progress_;
  KeyedSemaphore one_in_order_;
  Nanoseconds order_failed_at_ = 0;
};

}  // namespace sea::mover
