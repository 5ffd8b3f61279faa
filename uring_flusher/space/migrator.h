// Moves files that the job has open, to another tier or to the base. MovedFiles then looks after their holders.
#pragma once

#include "uring_flusher/flush/flusher.h"
#include "uring_flusher/space/moved_files.h"

namespace sea::mover {

class Migrator {
 public:
  struct Subject {
    view::Identity real;
    Handle<Local> local;     // null for a file with no name ...
    int unnamed = -1;        // ... which is known by a descriptor
    pid_t lock_carrier = 0;  // a process that will take its locks again on the new copy
  };

  Migrator(Context& context, Directories& directories, Temporaries& temporaries, Copier& copier, Flusher& flusher,
           MovedFiles& moved)
      : context_{context},
        directories_{directories},
        temporaries_{temporaries},
        copier_{copier},
        flusher_{flusher},
        moved_{moved},
        one_at_a_time_{context.loop} {}

  // Moves each to `tier`, or to the base, and gives the outcome for each. The looks at /proc serve them all.
  // Reason::in_use: it is mapped, held by a process outside the view, or has locks that its holder is not carrying, or
  // there are no descriptors for it. With `free_room`, the old copy is emptied at once and not when its last holder
  // lets go.
  Task<std::vector<Failure>> move(std::vector<Subject> subjects, std::optional<uint8_t> tier, bool free_room);

  // What kept the first subject of the latest move where it was, or else another.
  [[nodiscard]] const std::string& last_obstacle() const { return last_obstacle_; }
  [[nodiscard]] MovedFiles& moved_files() const { return moved_; }

 private:
  struct Attempt {
    Subject subject;
    size_t index;  // among the subjects
    Fd source;
    std::string obstacle;
    pid_t sole_holder = 0;
    bool has_writer = false;
  };

  bool begin(const Subject& subject, Fd& source);
  void abandon(const Subject& subject);
  Task<> find_obstacles(std::vector<Attempt>& attempts);
  Task<Failure> move_one(Attempt& attempt, std::optional<uint8_t> tier, bool free_room);
  Task<StepResult> copy_to(int source, int target);
  Task<Failure> to_base(Handle<Local> local, Fd& home);
  Task<Failure> to_tier(Handle<Local> local, int source, uint8_t tier, Fd& home);
  Task<Failure> to_unnamed(const Subject& subject, int source, std::optional<uint8_t> tier, Fd& home);

  Context& context_;
  Directories& directories_;
  Temporaries& temporaries_;
  Copier& copier_;
  Flusher& flusher_;
  MovedFiles& moved_;
  KeyedSemaphore one_at_a_time_;
  std::string last_obstacle_;
};

}  // namespace sea::mover
