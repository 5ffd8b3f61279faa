// A trace, summed up for the reports. Times count from the job's start, and paths are raw bytes.
#pragma once

#include <array>
#include <deque>
#include <optional>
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
  // The parts of the bytes that were mapped, and perhaps never touched.
  uint64_t mapped_to_read = 0;
  uint64_t mapped_to_write = 0;

  Traffic& operator+=(const Traffic& other);
  [[nodiscard]] uint64_t bytes() const { return bytes_read + bytes_written; }
  [[nodiscard]] uint64_t mapped() const { return mapped_to_read + mapped_to_write; }
};

// Whether so much of a figure was mapped that it must be shown as an upper bound.
inline bool is_upper_bound(uint64_t bytes, uint64_t mapped) { return mapped > bytes / 10; }

// Time in calls, by what `sea run` would do about it.
struct Waits {
  Nanoseconds own_files = 0;    // that the job made, emptied or appended to, which are local
  Nanoseconds repeats = 0;      // lookups of missing files after the first few, and reading a large file again
  Nanoseconds small_reads = 0;  // opens, and reads of small files, which Sea keeps and often fetches ahead
  Nanoseconds searches = 0;     // lookups and listings of other names, which gain only along with those
  Nanoseconds large_reads = 0;  // the first of each byte, which the link limits
  Nanoseconds in_place = 0;     // on files that were there before, which are local only in a stable directory
  Nanoseconds other = 0;        // stays on the base
  // Parts of those.
  Nanoseconds software = 0;    // of the reads
  Nanoseconds small_kept = 0;  // of `own_files`, for what must still be flushed: requests, which can overlap,
  Nanoseconds large_kept = 0;  // and data, which cannot

  Waits& operator+=(const Waits& more);
  [[nodiscard]] Nanoseconds total() const {
    return own_files + repeats + small_reads + searches + large_reads + in_place + other;
  }
};

// What one program wrote to a file.
struct Contribution {
  uint32_t program = 0;
  uint64_t bytes = 0;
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
  std::vector<Range> ranges_read;     // in order and apart
  std::vector<Contribution> writers;  // the largest first; one that only made the file has 0
  uint32_t opens = 0;
  uint32_t opens_to_write = 0;
  uint32_t versions = 1;
  uint32_t reader = kNone;  // the first program that read it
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
  Nanoseconds end = kNotEver;       // set to the trace's end for one that outlived it
  std::optional<int32_t> status{};  // as wait gives it; none if its end was not recorded
  Nanoseconds user_time = 0;
  Nanoseconds system_time = 0;
  Nanoseconds cpu_wait = 0;
  Nanoseconds mutex_wait = 0;
  Nanoseconds file_lock_wait = 0;
  uint64_t peak_memory = 0;
  uint32_t threads = 1;
  Traffic traffic;
  Nanoseconds storage_time = 0;  // the part of the traffic's time that was in a base or on a network mount
  bool input_is_pipe = false;
};

struct Program {
  std::string name;  // with its script, for an interpreter: "python3 fit.py"
  uint32_t processes = 0;
  Nanoseconds user_time = 0;
  uint64_t peak_memory = 0;
  Traffic traffic;
  Traffic managed;                // the part of it on paths in the bases
  uint64_t bytes_never_read = 0;  // that it wrote in the bases, and that were deleted or replaced unread
  bool unseen = false;            // the collector could not see into it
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
  Waits waits;
  bool managed = false;
  bool created = false;  // by the job
};

// Bytes that went from one program to another through files in the bases. kNone is the job's inputs at one end,
// and what it left behind at the other.
struct Flow {
  uint32_t from = kNone;
  uint32_t to = kNone;
  uint64_t bytes = 0;
  uint64_t files = 0;
  uint64_t distinct_bytes = 0;  // what was read several times counts once
};

// From a process's first call on a file in a base to its last.
struct Span {
  uint32_t process;
  uint32_t file;
  Nanoseconds start;
  Nanoseconds end;
  uint64_t bytes_read;
  uint64_t bytes_written;
  uint64_t bytes_mapped;  // a part of those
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
  std::vector<std::string> lines{};  // to paste into Bash
};

// Whether Sea will help the job. Its texts are ready to show.
struct Verdict {
  struct Estimate {
    Nanoseconds least = 0;
    Nanoseconds most = 0;
  };
  std::string kind;                    // docs/tracing.md lists them
  std::string sentence;                // the answer
  std::string reason;                  // ends by saying what `command` is for
  std::string command;                 // to paste into Bash
  Nanoseconds waited = 0;              // of the job's length, for shared storage
  std::optional<Estimate> with_sea{};  // the job's length, with the final flush
};

struct Analysis {
  std::string path;  // of the trace, absolute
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
  Verdict verdict;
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
  uint64_t peak_footprint_mapped = 0;  // the part of it that only mappings explain
  Nanoseconds user_time = 0;
  Nanoseconds system_time = 0;
  Nanoseconds cpu_wait = 0;
  Nanoseconds lock_wait = 0;  // files and mutexes
  bool starts_sea = false;    // the job itself ran `sea run`

  [[nodiscard]] bool is_managed(std::string_view place) const;
  // Null if the trace does not say.
  [[nodiscard]] const Storage* storage_of(std::string_view place) const;
  // Whether a path is on shared storage. An old trace does not say, and its bases are taken to be.
  [[nodiscard]] bool is_shared(std::string_view place) const;
  [[nodiscard]] bool is_of_run() const { return !services.empty(); }
  // Whether `bypasses` can be trusted to be whole. Only eBPF sees such calls.
  [[nodiscard]] bool is_audited() const { return is_of_run() && beginning.backend == "ebpf"; }
  // Ready to show, with their file systems.
  [[nodiscard]] std::string traced_directories() const;
  // Why some figures are upper bounds, ready to show. Empty if none of the totals is.
  [[nodiscard]] std::string mapping_caveat() const;
  // What this trace's collector cannot see, ready to show. Empty if there is nothing to say.
  [[nodiscard]] std::string blind_spots() const;
};

// Throws Refusal if the file is no trace.
Analysis analyse(const std::string& path);

}  // namespace sea::trace
