// Moves a file that the job has open, to another tier or to the base. view/migration/descriptor_swap.h has the job's
// side.
#pragma once

#include <map>

#include "uring_flusher/flush/flusher.h"

namespace sea::mover {

class Migrator {
 public:
  struct Subject {
    view::Identity real;
    Handle<Local> local;     // null for a file with no name ...
    int unnamed = -1;        // ... which is known by a descriptor
    pid_t lock_carrier = 0;  // a process that will take its locks again on the new copy
  };

  Migrator(Context& context, Directories& directories, Temporaries& temporaries, Copier& copier, Flusher& flusher)
      : context_{context},
        directories_{directories},
        temporaries_{temporaries},
        copier_{copier},
        flusher_{flusher},
        one_at_a_time_{context.loop} {}

  // Answers the job's requests for new descriptors.
  Task<> serve();

  // Moves each to `tier`, or to the base. Reason::in_use: one is mapped, held by a process outside the view, or has
  // locks that its holder is not carrying. With `free_room`, the old copy is emptied at once and not when its last
  // holder lets go.
  Task<Failure> move(std::vector<Subject> subjects, std::optional<uint8_t> tier, bool free_room);

  // Closes the replacements that no holder of an old copy can still ask for.
  Task<Failure> review_moves();

  [[nodiscard]] const std::string& last_obstacle() const { return last_obstacle_; }
  [[nodiscard]] bool idle() const { return moved_.empty(); }
  // Stops waiting for holders that only read a copy which is still whole.
  void let_readers_go() { letting_readers_go_ = true; }

 private:
  struct Swap {
    Fd old;
    Fd replacement;
  };
  struct Moved {
    Fd old;
    Fd home;                       // keeps a file in a tier from being taken for closed
    view::Identity home_identity;  // if that is in a tier
    std::string path;
    struct stat left_as {};
    bool emptied = false;
    std::vector<Swap> swaps;
    Nanoseconds next_look = 0;
  };

  bool begin(const Subject& subject, Fd& source);
  void abandon(const Subject& subject);
  // For each, what keeps it from moving, or nothing.
  Task<std::vector<std::string>> obstacles(const std::vector<Subject>& subjects);
  Task<Failure> move_one(Subject subject, Fd source, std::optional<uint8_t> tier, bool free_room);
  Task<StepResult> copy_to(int source, int target);
  Task<Failure> to_base(Handle<Local> local, Fd& home);
  Task<Failure> to_tier(Handle<Local> local, int source, uint8_t tier, Fd& home);
  Task<Failure> to_unnamed(const Subject& subject, int source, std::optional<uint8_t> tier, Fd& home);
  Task<std::shared_ptr<Moved>> take_over_move(int old);
  Task<> swap_descriptor(Fd connection);
  Task<> drop_spent_swaps(Moved& moved, const std::vector<Holder>& left);
  Task<> await_last_holder(view::Identity real);

  Context& context_;
  Directories& directories_;
  Temporaries& temporaries_;
  Copier& copier_;
  Flusher& flusher_;
  KeyedSemaphore one_at_a_time_;
  std::map<std::pair<uint64_t, uint64_t>, std::shared_ptr<Moved>> moved_;
  std::string last_obstacle_;
  bool can_swap_ = false;
  bool letting_readers_go_ = false;
};

}  // namespace sea::mover
