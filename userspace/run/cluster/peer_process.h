// The supervisor's end of `sea-peer`, which shares a run's files with the step's other nodes.
#pragma once

#include "peers/orders.h"
#include "run/cluster/launchers.h"
#include "run/tiers/run_directory.h"

namespace sea::run {

class PeerProcess {
 public:
  // Waits for the other nodes, and says in `description` how the run is to share its files with them. There is a
  // process only for Company::peers. Throws Refusal.
  static PeerProcess meet(const JobStep& step, RunDescription& description, Nanoseconds retry_timeout);

  explicit operator bool() const { return static_cast<bool>(channel_); }
  // To poll, for the end of hand_over().
  [[nodiscard]] int descriptor() const { return channel_.get(); }

  // Throws Refusal.
  void attach(const view::Table& table);
  // The job has ended. The mover may finish once hear() has returned.
  void hand_over() const;
  void hear();
  // Blocks.
  void leave(bool is_saved);

 private:
  Fd channel_;
};

// From SEA_NODES: the user's word that the tasks on different nodes share no file. Throws Refusal.
bool are_nodes_apart();

}  // namespace sea::run
