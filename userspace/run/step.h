// The tasks that one launcher started. Those on a node share a run, whose supervisor the first of them starts.
// It has no job of its own: each task runs its job as a client of that supervisor, and may leave before the others.
#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "launch/job_observer.h"
#include "run/cluster/launchers.h"
#include "run/tiers/run_directory.h"

namespace sea::run {

// The supervisor's side.
class StepMembers {
 public:
  StepMembers() = default;
  explicit StepMembers(Fd listener) : listener_{std::move(listener)} {}

  explicit operator bool() const { return static_cast<bool>(listener_); }
  // To poll.
  [[nodiscard]] std::vector<int> descriptors() const;
  // Lets in those who are waiting, and lets go those whose jobs have ended, but for the last. True if a task has been
  // told that it is about to be killed.
  bool hear(view::Table& table);
  // Once it has one, any who come wait, and then make a run of their own.
  [[nodiscard]] std::optional<int> worst_status() const {
    return closed_ ? std::optional{worst_status_} : std::nullopt;
  }
  void tell_last(bool all_saved) const;

 private:
  struct Member {
    Fd socket;
    pid_t process;
  };

  Fd listener_;
  std::list<Member> members_;
  int worst_status_ = 0;
  bool closed_ = false;
};

// Runs this task's job in the shared run, and gives the status to exit with. Gives nothing to a task that is alone, and
// to the process that is to be the supervisor, which gets `members`. Tasks share a run only if their bases, tiers and
// rules are the same. Where they are not, each run takes the same care as among nodes. A task that cannot join is told
// so in `description`.
std::optional<int> join_step(const JobStep& step, RunDescription& description, const std::string& sentinel_program,
                             const std::vector<std::string>& command, StepMembers& members, JobObserver& observer);

}  // namespace sea::run
