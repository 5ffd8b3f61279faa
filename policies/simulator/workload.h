// A traced job, reduced to what it asks of the bases and how long it takes apart from that.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/function_ref.h"
#include "support/nanoseconds.h"

namespace sea::simulator {

inline constexpr uint32_t kNone = UINT32_MAX;  // as an index
inline constexpr int64_t kLargestFile = int64_t{1} << 42;

// A name in a base. One that is renamed gets a new one.
struct Path {
  uint32_t directory;  // an entry; kNone for a base itself
  std::string text;    // relative to the base
};

// A file or directory, under whatever names it has in its life, or a name that the job looked for in vain.
struct Entry {
  enum Type : uint8_t { unknown, file, directory };
  uint32_t first_path;
  uint32_t last_path;
  int64_t size = 0;  // before the job
  Type type = unknown;
  bool existed = false;   // before the job
  bool remains = false;   // after it
  bool replaces = false;  // took the name of something that existed
  bool is_read = false;
};

struct JobCall {
  enum Kind : uint8_t {
    mark,  // no call to a base, but a point that others may wait for: a start, a fork or an exit
    exec,
    look_up,
    miss,  // any call that failed
    list,
    alter,
    make_directory,
    make_link,
    remove,
    rename,   // to `path`
    relabel,  // a directory above has been renamed, so the entry is now at `path`
    create,
    open,
    read,
    write,
    sync,  // `calls` of fsync, ftruncate and the like
    close,
  };
  Kind kind = mark;
  bool writes = false;  // these three as the file was opened
  bool truncates = false;
  bool appends = false;
  bool stays_open = false;  // the file still has a writer after this step
  uint32_t process = 0;
  uint32_t entry = kNone;
  uint32_t path = kNone;
  uint32_t replaced = kNone;  // the entry that a rename removes
  uint32_t calls = 0;
  uint32_t jumps = 0;
  int64_t bytes = 0;  // written, or read for the first time
  int64_t size = 0;   // of the file afterwards

  Nanoseconds traced_at = 0;
  Nanoseconds traced_for = 0;  // in calls, which lie between traced_at and traced_until
  Nanoseconds traced_until = 0;

  // What comes before it, in this order.
  Nanoseconds computes_meanwhile = 0;
  uint32_t first_wait = 0;  // in Workload::waits
  uint32_t wait_count = 0;
  Nanoseconds computes = 0;
  Nanoseconds sleeps = 0;
};

struct Process {
  uint32_t parent = kNone;
  uint32_t feeder = kNone;  // the process that probably writes to its standard input
  uint32_t threads = 1;
  Nanoseconds cpu_time = 0;
  Nanoseconds cpu_wait = 0;
  int64_t untimed_bytes = 0;  // moved by page faults or by a close that the trace does not show

  double parallelism = 1;       // how many of its threads want a core while it computes
  std::vector<uint32_t> steps;  // in order
};

struct Workload {
  struct Beginning {
    std::vector<std::string> command;
    std::vector<std::string> bases;
    uint32_t cores = 0;  // allotted to the job
  } beginning;
  std::map<std::string, std::string> variables;
  std::vector<std::string> warnings;  // about what the trace lacks, ready to show
  Nanoseconds traced_time = 0;

  std::vector<Path> paths;
  std::vector<Entry> entries;  // the bases come first
  std::vector<JobCall> steps;  // in order of time
  std::vector<Process> processes;
  std::vector<uint32_t> waits;  // steps, each earlier than the one that waits for it

  uint32_t add_entry(uint32_t directory, std::string text);
};

}  // namespace sea::simulator
