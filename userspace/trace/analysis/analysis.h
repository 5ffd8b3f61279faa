// A trace, summed up for the reports. Times count from the job's start, and paths are raw bytes.
#pragma once

#include <array>
#include <deque>
#include <string>
#include <vector>

#include "trace/format/events.h"

namespace sea::trace {

inline constexpr uint32_t kNone = UINT32_MAX;  // as an index
inline constexpr Nanoseconds kNotEver = INT64_MAX;

enum class Role : uint8_t {
  input,         // only read
  output,        // written
  intermediate,  // written, later opened to read, and kept
  temporary,     // written and deleted
};
inline constexpr std::array<const char*, 4> kRoleNames{"input", "output", "intermediate", "temporary"};
inline const char* name_of(Role role) { return kRoleNames[static_cast<size_t>(role)]; }

// Mapped bytes count as read, or as written if the mapping was shared and writable.
struct Traffic {
  uint64_t bytes_read = 0;
  uint64_t bytes_written = 0;
  uint64_t calls = 0;    // of every kind
  Nanoseconds time = 0;  // in those calls, without waits for locks

  Traffic& operator+=(const Traffic& other);
  [[nodiscard]] uint64_t bytes() const { return bytes_read + bytes_written; }
};

// Without the mappings to read, unless they are to be counted.
Traffic traffic_of(const Use& use, bool counts_mappings);

struct InodeHash {
  size_t operator()(const Inode& inode) const noexcept { return inode.number * 31 + inode.device; }
};

// All that went by one final name. Files that replaced each other there are summed, and the last gives the role.
struct File {
  std::string path;
  Traffic traffic;
  uint64_t size = 0;  // the largest
  uint64_t bytes_mapped = 0;
  uint64_t page_misses = 0;
  uint64_t reads = 0;
  uint64_t writes = 0;
  uint64_t tiny_calls = 0;
  uint64_t jumps = 0;
  uint64_t bytes_never_read = 0;  // written, and then deleted unread
  Nanoseconds lock_wait = 0;
  Nanoseconds first_use = kNotEver;
  Nanoseconds last_use = 0;
  std::vector<Range> ranges_read;  // in order and apart
  uint32_t opens = 0;
  uint32_t opens_to_write = 0;
  uint32_t versions = 1;
  uint32_t writer = kNone;  // the last program that wrote to it
  uint32_t reader = kNone;  // the first that read it
  Role role = Role::input;
  bool managed = false;  // in one of the trace's bases
  bool created = false;  // nothing had the name before the job

  [[nodiscard]] uint64_t distinct_bytes_read() const;
};

// A name in a base that the job made and gave up, and that is not the final name of a File: what a file was called
// before a rename, a spare link, or a directory that was removed or renamed.
struct PassingName {
  std::string path;
  bool is_directory = false;
};

struct Process {
  uint32_t id = 0;
  uint32_t parent = kNone;  // always earlier in Analysis::processes
  uint32_t program = 0;     // the last that it ran, or else its parent's
  std::string command;      // words as a shell would take them, and so already text
  Nanoseconds start = 0;
  Nanoseconds end = kNotEver;  // set to the trace's end for one that outlived it
  int32_t status = 0;          // as wait gives it
  Nanoseconds user_time = 0;
  Nanoseconds system_time = 0;
  Nanoseconds cpu_wait = 0;
  Nanoseconds mutex_wait = 0;
  Nanoseconds file_lock_wait = 0;
  uint64_t peak_memory = 0;
  uint32_t threads = 1;
  Traffic traffic;
  bool input_is_pipe = false;
};

struct Program {
  std::string name;  // with its script, for an interpreter: "python3 fit.py"
  uint32_t processes = 0;
  Nanoseconds user_time = 0;
  uint64_t peak_memory = 0;
  Traffic traffic;
  bool unseen = false;  // the collector could not see into it
};

// What went on in a directory itself, and not in those below it.
struct Directory {
  std::string path;
  Traffic traffic;
  uint64_t files = 0;
  uint64_t listings = 0;
  uint64_t lookups = 0;
  uint64_t failed_lookups = 0;
  Nanoseconds failed_lookup_time = 0;
  bool managed = false;
};

// Bytes that went from one program to another through files in the bases. kNone is the job's inputs at one end,
// and what it left behind at the other.
struct Flow {
  uint32_t from = kNone;
  uint32_t to = kNone;
  uint64_t bytes = 0;
  uint64_t files = 0;
};

// From a process's first call on a file in a base to its last.
struct Span {
  uint32_t process;
  uint32_t file;
  Nanoseconds start;
  Nanoseconds end;
  uint64_t bytes_read;
  uint64_t bytes_written;
};

// The size, from this time on, of the files in the bases that the job has written and not deleted.
struct Footprint {
  Nanoseconds time;
  uint64_t bytes;
};

// What the base or a tier served of a job in a run: its opens, and all that went through their descriptors.
struct Service {
  std::string tier;  // empty for the base
  uint64_t files = 0;
  uint64_t page_misses = 0;
  Traffic traffic;
};

// One program's calls on one path in a run's base that the view did not serve.
struct Bypass {
  std::string path;
  uint32_t program = 0;
  uint64_t calls = 0;
  bool changes = false;  // one of them changed the base, or opened the file to write
};

// Its texts are ready to show.
struct Finding {
  std::string kind;
  std::string evidence;
  std::string cure;
};

struct Analysis {
  Beginning beginning;
  std::vector<Variable> variables;
  std::string warning;  // if the trace is cut short or damaged
  Nanoseconds duration = 0;
  int32_t exit_status = 0;
  uint64_t events = 0;
  uint64_t lost_events = 0;

  std::deque<File> files;  // in order of first use
  std::deque<PassingName> passing_names;
  std::deque<Process> processes;
  std::vector<Program> programs;
  std::vector<Directory> directories;  // by path
  std::vector<Flow> flows;             // largest first
  std::deque<Span> spans;
  std::vector<Footprint> footprint;  // at most 2,000 points, the peak among them
  std::vector<Finding> findings;
  std::vector<Service> services;  // the base and then each tier, if the job was traced in a run
  std::vector<Bypass> bypasses;   // those that change the base first

  struct Share {
    uint64_t files = 0;
    uint64_t size = 0;
    Traffic traffic;
  };
  std::array<Share, kRoleNames.size()> by_role;  // in the bases
  Traffic managed;                               // all calls in the bases
  Traffic elsewhere;
  Traffic avoidable;  // the part of `managed` that `sea run` could keep on the node
  uint64_t peak_footprint = 0;
  uint64_t bytes_mapped = 0;  // the part of `managed` that was mapped, and perhaps never touched
  Nanoseconds user_time = 0;
  Nanoseconds system_time = 0;
  Nanoseconds cpu_wait = 0;
  Nanoseconds lock_wait = 0;  // files and mutexes

  [[nodiscard]] bool is_of_run() const { return !services.empty(); }
  // Whether `bypasses` can be trusted to be whole. Only eBPF sees such calls.
  [[nodiscard]] bool is_audited() const { return is_of_run() && beginning.backend == "ebpf"; }
  // What this trace's collector cannot see, ready to show. Empty if there is nothing to say.
  [[nodiscard]] std::string blind_spots() const;
};

// Throws Refusal if the file is no trace.
Analysis analyse(const std::string& path);

}  // namespace sea::trace
