// The supervisor's second process, which runs the mover. A hung mount can hold a process past SIGKILL, and
// the first must still be able to exit and say what happened.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "run/cluster/scheduler.h"
#include "run/mover_options.h"
#include "run/summary/usage.h"
#include "run/tiers/mount_directory.h"
#include "run/tiers/places.h"
#include "support/fd.h"
#include "table/table.h"
#include "uring_flusher/prefetch/input_order.h"
#include "uring_flusher/prefetch/startup.h"

namespace sea::run {

struct MoverSettings {
  std::vector<TierChoice> tiers;
  EngineChoice engine;
  Nanoseconds retry_timeout;
  std::string stats_path;
  std::string sentinel_program;
  MountDirectory mount;
  JobEnd job_end;
  std::vector<std::string> inherited;  // files on the base that were open before the job started
  Foresight foresight;
  std::function<void(const RunReport&, const Ending&, const Usage&)> remember;  // may be empty
  CacheChoice cache;
  mover::Startup startup;  // of this job's last run, like the next
  mover::InputOrder input_order;
  std::string site_log;
  bool is_verbose = false;
};

struct Order {
  enum Kind : uint8_t { drain, finish, abandon } kind;
  int job_status = 0;
  Nanoseconds job_time = 0;
  int64_t largest_process = 0;  // its peak memory, by the kernel's count
};

// What the mover's process sends back: once when it is ready, and once at the end.
struct Reply {
  int exit_status;
  bool stuck;
  bool all_saved = false;
};

// Runs in the child, until it has finished the run or the other end of `channel` is closed.
// It also keeps the sentinel, since any other child of the supervisor would be taken for a part of the job.
[[noreturn]] void be_the_mover(view::Table& table, const MoverSettings& settings, Fd channel, Fd sentinel_socket);

}  // namespace sea::run
