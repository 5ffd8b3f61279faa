// Whether this `sea run` is one of several tasks that a launcher, such as `srun` or `mpirun`, started together.
#pragma once

#include <cstdint>
#include <string>

namespace sea::run {

struct JobStep {
  // The same for all of its tasks on this node, and perhaps for another step's. Empty if this task runs alone here.
  std::string name;
  // Tells apart the steps that have one name. A wrapper can make it differ between the tasks of one step too.
  std::string launcher;
  // Some of its tasks may be outside this task's run, as those on other nodes are. True when in doubt.
  bool spans_nodes = false;
  // The same by the launcher's variables alone.
  bool has_other_nodes = false;

  // By which the nodes can tell when they have all met: each adds its weight, until they have the total.
  struct Roster {
    std::string step;  // the same on all of them, and for no other step. Empty if the launcher does not say enough.
    std::string member;
    int64_t weight = 0;
    int64_t total_weight = 0;
  };
  Roster roster;

  // From the launchers' variables.
  static JobStep of_this_task();
};

}  // namespace sea::run
