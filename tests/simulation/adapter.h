// All that the simulation knows of Sea's interface. Each function runs in a simulated process.
#pragma once

#include <atomic>

#include "call.h"
#include "scenario.h"

namespace sea::simulation::adapter {

// What the supervisor tells its mover. It raises `count` and wakes the pollers after each order.
struct Orders {
  std::atomic<uint32_t> count{0};
  bool drain = false;
  bool finish = false;
};

enum class Ending : uint8_t {
  saved,        // exit status 0
  compromised,  // the run is over, but Sea has said that its results may be wrong
  incomplete,   // the run is left for `sea recover`
};

void show_messages(bool shown);

// Makes a run with the base /base and a tier in /tier, and returns its directory.
std::string create_run(const Scenario& scenario);
// Runs `job` as a process that has the preload library.
void join_run(const std::string& run, const std::function<void(const Caller&)>& job);

// The mover of `sea run`, of `sea assist` and of `sea recover`.
Ending supervise(const std::string& run, const Orders& orders, bool has_cache);
void stand_by(const std::string& run);
Ending recover(const std::string& run);

bool holds_table_lock();
// As an earlier run that had read these files would have.
void put_in_cache(const std::vector<std::string>& paths);
bool is_temporary_name(std::string_view name);

}  // namespace sea::simulation::adapter
