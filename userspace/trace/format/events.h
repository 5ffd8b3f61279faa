// What a trace holds. Both collectors give these, in an order in which they could have happened.
//
// This is a stored format. An event may gain fields at the end of fields(), and Event may gain alternatives at its
// end: readers skip what they do not know. Any other change needs a new kTraceVersion and a reader for the old one.
//
// Times are those of CLOCK_MONOTONIC. Processes are named by their ids in the job's own PID namespace.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "support/function_ref.h"
#include "support/sys.h"

namespace sea::trace {

// A read or write that moves fewer bytes than this is tiny.
inline constexpr uint64_t kTinyCall = 1024;

struct Inode {
  uint64_t device = 0;  // as stat gives it
  uint64_t number = 0;
  bool operator==(const Inode&) const = default;
  auto fields() { return std::tie(device, number); }
};

struct Range {
  uint64_t start = 0;
  uint64_t end = 0;
  bool operator==(const Range&) const = default;
  auto fields() { return std::tie(start, end); }
};

// The file system at and below a path.
struct Storage {
  std::string path;
  std::string type;  // as "ext4" or "Lustre"; known only for a base
  bool is_network = false;
  auto fields() { return std::tie(path, type, is_network); }
};

// The first event.
struct Beginning {
  Nanoseconds time = 0;
  int64_t started_at = 0;  // seconds since the epoch
  std::string backend;
  std::vector<std::string> command;
  std::string working_directory;
  std::vector<std::string> bases;
  uint32_t cores = 0;                // allotted to the job
  std::vector<std::string> tiers{};  // none unless the job was traced in a run
  std::vector<Storage> storage{};    // of each base and each network mount; none in an old trace
  auto fields() {
    return std::tie(time, started_at, backend, command, working_directory, bases, cores, tiers, storage);
  }
};

// One of the job's environment variables, recorded only once its value has been seen in a path.
struct Variable {
  std::string name;
  std::string value;
  auto fields() { return std::tie(name, value); }
};

// A new process, not a thread. Any event about an unknown process also makes it known.
struct Fork {
  Nanoseconds time = 0;
  uint32_t process = 0;
  uint32_t parent = 0;
  auto fields() { return std::tie(time, process, parent); }
};

struct Exec {
  Nanoseconds time = 0;
  uint32_t process = 0;
  std::vector<std::string> arguments;  // may be cut short
  bool input_is_pipe = false;
  bool unseen = false;  // the collector cannot see what this program does
  auto fields() { return std::tie(time, process, arguments, input_is_pipe, unseen); }
};

// Its times are sums over the process's own threads, without its children. A later Exit for the same process, with
// no Fork between them, replaces whatever it does not leave at zero.
struct Exit {
  Nanoseconds time = 0;
  uint32_t process = 0;
  int32_t status = 0;  // as wait gives it
  Nanoseconds user_time = 0;
  Nanoseconds system_time = 0;
  Nanoseconds cpu_wait = 0;        // runnable, with no core to run on
  Nanoseconds mutex_wait = 0;      // on contended mutexes; not on condition variables or joins
  uint64_t peak_memory = 0;        // resident bytes
  uint32_t threads = 0;            // that it had in all
  bool status_is_unknown = false;  // it outlived the trace, or its end was not seen
  auto fields() {
    return std::tie(time, process, status, user_time, system_time, cpu_wait, mutex_wait, peak_memory, threads,
                    status_is_unknown);
  }
};

// Where a run kept a file. The tiers follow in the order of Beginning::tiers.
enum Place : uint32_t { kElsewhere, kOnBase, kInFirstTier };

// A regular file was opened. Its path is absolute, with no symbolic link in it.
struct Open {
  enum Flag : uint32_t {
    reads = 1,
    writes = 2,
    created = 4,  // by this call
    truncates = 8,
    appends = 16,
    inherited = 32,     // not a call: the process is about to use a descriptor that no earlier Open may explain
    unnamed = 64,       // made with O_TMPFILE, or deleted already; the path only says which directory it is in
    around_view = 128,  // in a run's base, by a call that the view did not serve
  };
  Nanoseconds time = 0;
  Nanoseconds duration = 0;
  uint32_t process = 0;
  Inode inode;
  uint32_t flags = 0;
  uint64_t size = 0;  // once it was open
  std::string path;
  uint32_t place = kElsewhere;
  std::string real_path{};  // the kernel's, where the job knows another; not stored
  auto fields() { return std::tie(time, duration, process, inode, flags, size, path, place); }
};

// Transfers in one direction. Copies made by the kernel count on both of their files.
struct Transfers {
  uint64_t bytes = 0;
  uint64_t calls = 0;
  uint64_t tiny_calls = 0;
  uint64_t jumps = 0;  // calls, but for the first, that did not start where the last one ended
  Nanoseconds time = 0;
  auto fields() { return std::tie(bytes, calls, tiny_calls, jumps, time); }
};

// What one process did with an open file since its last Use of it. Comes when the descriptor is closed, or the
// process ends or starts another program, and always after an Open of the same inode. In a run, eBPF also gives one
// for each page miss as it happens, with the first page as its range. That one may be of a file that no Open names.
struct Use {
  Nanoseconds first_time = 0;
  Nanoseconds last_time = 0;
  uint32_t process = 0;
  Inode inode;
  Transfers read;
  Transfers written;
  uint64_t mapped_to_read = 0;  // bytes of the file; a private mapping counts here
  uint64_t mapped_to_write = 0;
  uint64_t other_calls = 0;  // fsync, ftruncate, fallocate and the like
  Nanoseconds other_time = 0;
  Nanoseconds lock_wait = 0;
  uint64_t size = 0;               // at the end
  std::vector<Range> ranges_read;  // mapped ones too; may cover more than was read, but never less
  uint64_t page_misses = 0;        // faults in a mapping that had to read the file
  uint64_t allocated = 0;          // bytes in the file's blocks, as far as the kernel had it at hand
  auto fields() {
    return std::tie(first_time, last_time, process, inode, read, written, mapped_to_read, mapped_to_write, other_calls,
                    other_time, lock_wait, size, ranges_read, page_misses, allocated);
  }
};

// How a file stood at some moment while a process was changing it. The process's next Use of it counts these bytes too.
// It may come long after its time, but before that Use.
struct Growth {
  Nanoseconds time = 0;
  uint32_t process = 0;
  Inode inode;
  uint64_t size = 0;
  uint64_t allocated = 0;
  uint64_t written = 0;  // these two since the process's last Use of it
  uint64_t mapped_to_write = 0;
  auto fields() { return std::tie(time, process, inode, size, allocated, written, mapped_to_write); }
};

// Any other call that names a path. A collector gives absolute paths, in which Recorder then resolves all but the
// last component.
struct PathCall {
  enum Kind : uint8_t {
    look_up,  // stat, access, readlink, chdir; and an open that failed, or was not of a regular file
    list,     // reading a directory
    alter,    // chmod, chown, utimes, truncate, extended attributes
    make_directory,
    remove_directory,
    remove,
    rename,    // to `target`
    exchange,  // with `target`
    link,      // `target` is the new name
    symlink,   // `target` is the link's text
  };
  Nanoseconds time = 0;
  Nanoseconds duration = 0;
  uint32_t process = 0;
  Kind kind = look_up;
  uint32_t error = 0;  // errno
  std::string path;
  std::string target;
  bool around_view = false;  // as for an Open
  auto fields() { return std::tie(time, duration, process, kind, error, path, target, around_view); }
};

struct Lost {
  uint64_t count = 0;  // since the last such event
  auto fields() { return std::tie(count); }
};

// The last event. A trace without one was cut short.
struct Ending {
  Nanoseconds time = 0;
  int32_t exit_status = 0;
  auto fields() { return std::tie(time, exit_status); }
};

using Event = std::variant<Beginning, Variable, Fork, Exec, Exit, Open, Use, PathCall, Lost, Ending, Growth>;
using Sink = FunctionRef<void(Event)>;

}  // namespace sea::trace
