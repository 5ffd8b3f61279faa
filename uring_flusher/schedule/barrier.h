// Brings the base level with some or all of the view, now, for someone who is waiting.
#pragma once

#include "uring_flusher/flush/in_place_files.h"
#include "uring_flusher/flush/remover.h"
#include "uring_flusher/pack/packer.h"
#include "uring_flusher/space/migrator.h"

namespace sea::mover {

// The parts that do the work.
struct Crew {
  explicit Crew(Context& context)
      : writers{context.table},
        copier{context.loop},
        directories{context},
        temporaries{context, directories},
        flusher{context, directories, temporaries, copier, writers},
        remover{context, directories},
        migrator{context, directories, temporaries, copier, flusher},
        scheduler{context, writers},
        in_place{context, directories, scheduler},
        packer{context, directories, temporaries, scheduler} {}

  WriterProbe writers;
  Copier copier;
  Directories directories;
  Temporaries temporaries;
  Flusher flusher;
  Remover remover;
  Migrator migrator;
  FlushScheduler scheduler;
  InPlaceFiles in_place;
  Packer packer;
};

class Barrier {
 public:
  struct Progress {
    size_t changes = 0;
    size_t changes_done = 0;
    uint64_t bytes = 0;
    uint64_t copied_before = 0;
  };

  Barrier(Context& context, Crew& crew) : context_{context}, crew_{crew} {}

  // Each gives the first error, after doing all that can safely be done in spite of it.
  // With Goal::flush_and_evict, EBUSY means that a file has been saved but must stay local too.
  Task<IoError> reach(Goal goal);
  // For part of what is dirty. Unless `insist`, files that are still being written are left.
  Task<IoError> run_part(Batch batch, bool insist);
  // Saves all that the job has written so far, so that something older may go.
  Task<IoError> flush_earlier();

  // Leaves a name's file to the base alone, moving any holders of its copy there.
  Task<IoError> drop_cache_file(Handle<Entry> entry);
  // The same for clean files.
  Task<IoError> evict_or_migrate(std::vector<Handle<Local>> locals);
  // Makes durable all that has reached the base, whoever put it there. The job's own writes count up to `as_of`.
  Task<IoError> sync(Nanoseconds as_of = kNever);

  // Of the latest pass over every base.
  [[nodiscard]] const Progress& progress() const { return progress_; }

 private:
  // Keeps the first of a phase's errors.
  struct Tally {
    IoError error;
    Progress* progress = nullptr;
    void add(const IoError& outcome);
  };

  Task<IoError> run(const Batch& batch, bool insist, Progress* progress = nullptr);
  Task<> flush_all(const std::vector<Handle<Entry>>& directories, const std::vector<Handle<Local>>& files,
                   FlushOptions options, Tally& tally);
  Task<> remove_all(const Batch& batch, Tally& tally);

  Task<IoError> finish_directories(const Goal& goal);
  bool is_all_evicted(const Goal& goal);

  Context& context_;
  Crew& crew_;
  Progress progress_;
};

}  // namespace sea::mover
