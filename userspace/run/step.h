// The tasks of one `srun` or `mpirun` step. Those on a node share a run: the first to start leads it, and the others
// run their jobs in it as guests and wait for its flush.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "run/run_directory.h"

namespace sea::run {

struct Step {
  std::string name;  // the same for its tasks on this node; empty if this task is alone here
  bool spans_nodes = false;

  // From the launcher's variables.
  static Step of_this_task();
};

// The leader's side.
class Guests {
 public:
  Guests() = default;
  explicit Guests(Fd listener) : listener_{std::move(listener)} {}

  // To poll.
  [[nodiscard]] std::vector<int> descriptors() const;
  // Lets in those who are waiting, and notes whose jobs have ended.
  void hear(view::Table& table);
  // True once no guest's job is running. Any who come later wait, and then make a run of their own.
  bool close_if_done(view::Table& table);
  void tell(bool all_saved) const;

 private:
  struct Guest {
    Fd socket;
    pid_t process;
    bool done = false;
  };

  Fd listener_;
  std::vector<Guest> guests_;
  bool closed_ = false;
};

// Makes this task the leader, or runs its job as a guest and gives the status to exit with. Tasks share a run only if
// their bases, tiers and rules are the same.
std::optional<int> join_step(const Step& step, const RunDescription& description, const std::string& witness_program,
                             const std::vector<std::string>& command, Guests& guests);

}  // namespace sea::run
