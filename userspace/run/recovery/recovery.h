// Runs that have lost their supervisor.
#pragma once

#include <string>
#include <vector>

#include "support/fd.h"
#include "table/table.h"

namespace sea::run {

// A run's table, opened by a process that is not part of the run.
class FoundRun {
 public:
  explicit FoundRun(const std::string& directory);
  FoundRun(const FoundRun&) = delete;
  FoundRun& operator=(const FoundRun&) = delete;
  ~FoundRun() { table.detach(); }

  view::Table table;
  Fd lock;        // held if nobody else is looking after the run
  int error = 0;  // from Table::attach
};

// Finishes the flush of one run if it is dead. False if something of it is still not on the base.
bool recover(const std::string& directory);
// Warns of dead runs in these tiers.
void mention_dead_runs(const std::vector<std::string>& tiers);
// Stands in for a dead run's mover for as long as its job is asking for things.
void stand_by(const std::string& directory);

}  // namespace sea::run
