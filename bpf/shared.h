// All that the BPF programs, sea-collector and `sea trace` share.
//
// The programs put records in a ring. sea-collector passes them on over a socket, and adds some of its own.
// A record never holds a kernel address, and has no padding in which one could hide.
#pragma once

#include <linux/types.h>

enum {
  kLongestPath = 4096,  // PATH_MAX
  kLongestArguments = 4096,
  kMostRanges = 16,
  kMostCalls = 512,
  kTinyTransfer = 1024,  // fewer bytes than this
};

// What the programs do about a system call.
enum Action {
  kIgnore,
  // With a path.
  kOpen,
  kOpenHow,  // its flags are behind a pointer
  kCreate,
  kLookUp,
  kAlter,
  kChangeNames,
  kChangeDirectory,
  kList,
  // With descriptors.
  kRead,
  kWrite,
  kReadAt,
  kWriteAt,
  kCopy,
  kClone,
  kMap,
  kOtherUse,
  kFlock,
  kFcntl,
  kClose,
  kReplace,
  kCloseRange,
  // With neither.
  kFutex,
  kEndProcess,
  kHearView,  // see marks.h
};

// Stand where a call has no such argument, after the six that it can have. Their values are AT_FDCWD and 0.
enum { kWorkingDirectory = 6, kAbsent = 7, kArgumentSlots = 8 };

// The positions of two arguments: a descriptor, and a path below it or an offset in it.
struct Operand {
  __u8 descriptor;
  __u8 detail;
};

struct Call {
  __u8 action;
  __u8 kind;  // a syscalls::Kind, which the programs only pass on
  struct Operand subject;
  struct Operand target;
  __u8 flags;  // a position too
  __u8 unused;
};

// Fixed before the programs are loaded.
struct TracerSettings {
  struct Call calls[kMostCalls];  // by system call number
  __u64 page_size;
  // Who asked.
  __u64 capabilities;
  __u32 user;
  __u32 group;
};

enum RecordType {
  kForkRecord,
  kExecRecord,
  kExitRecord,
  kOpenRecord,
  kUseRecord,
  kPathRecord,
  // From sea-collector. It says that it is ready, is sent a FollowRequest, and says so again once it follows that
  // process. When the socket is shut down, it sends what is left.
  kReadyRecord,
  kForbiddenRecord,  // it lacks the capabilities
  kFailureRecord,    // followed by the reason
  kLostRecord,
  kLastRecord,
  // From the programs again.
  kPageMissRecord,
  kGrowthRecord,
};

struct FollowRequest {
  __s32 process;
  __u32 is_in_run;  // a view serves it, and announces what it serves
};

// Who made a call that names a path.
enum Route { kWithoutView, kThroughView, kAroundView };

struct RecordHeader {
  __u32 size;  // of the whole record
  __u32 type;
};

struct LostRecord {
  struct RecordHeader header;
  __u64 count;
};

struct ForkRecord {
  struct RecordHeader header;
  __u64 time;
  __u32 process;
  __u32 parent;
};

// Followed by the arguments, each of which ends in a NUL unless it was cut.
struct ExecRecord {
  struct RecordHeader header;
  __u64 time;
  __u32 process;
  __u16 input_is_pipe;
  __u16 unseen;
};

struct CpuTimes {
  __u64 running;
  // The kernel only samples these two, so they give no more than the proportion in which to divide `running`.
  __u64 user;
  __u64 system;
  __u64 waiting;
};

struct ExitRecord {
  struct RecordHeader header;
  __u64 time;             // 0 if the process is still running
  struct CpuTimes times;  // of the threads that have ended
  __u64 mutex_wait;
  __u64 peak_memory;
  __u32 process;
  __s32 status;
  __u32 threads;
  __u32 unused;
};

struct FileIdentity {
  __u64 inode;
  __u32 device;  // in the kernel's own encoding
  __u32 process;
};

// Followed by the path's components, from the last to the first. Each ends in a NUL. If the call went through the
// view, the path that the job knows and a NUL come first.
struct OpenRecord {
  struct RecordHeader header;
  __u64 time;
  __u64 duration;
  struct FileIdentity file;
  __u64 size;
  __u32 flags;  // as open takes them
  __u8 created;
  __u8 inherited;
  __u8 unnamed;
  __u8 route;
};

struct TransferSums {
  __u64 bytes;
  __u64 calls;
  __u64 tiny_calls;
  __u64 jumps;
  __u64 time;
};

struct ByteRange {
  __u64 start;
  __u64 end;
};

// Ends after the last range that is in use.
struct UseRecord {
  struct RecordHeader header;
  __u64 first_time;  // 0 until the file is used
  __u64 last_time;
  struct FileIdentity file;
  struct TransferSums read;
  struct TransferSums written;
  __u64 mapped_to_read;
  __u64 mapped_to_write;
  __u64 other_calls;
  __u64 other_time;
  __u64 lock_wait;
  __u64 size;
  __u64 allocated;
  __u32 ranges_incomplete;
  __u32 range_count;
  struct ByteRange ranges[kMostRanges];  // in no order, and they may overlap
};

// A path and a NUL, then the components of the directory at which it starts, as in OpenRecord.
struct PathSizes {
  __u16 name;
  __u16 directory;
};

// Followed by the text of the subject, and then that of the target.
struct PathRecord {
  struct RecordHeader header;
  __u64 time;
  __u64 duration;
  __u64 flags;
  __u32 process;
  struct PathSizes subject;
  struct PathSizes target;
  __u32 error;
  __u32 kind;
  __u16 subject_is_unnamed;  // a descriptor whose file has no name
  __u16 route;
};

// A fault in a mapping has had to read the file.
struct PageMissRecord {
  struct RecordHeader header;
  __u64 time;
  struct FileIdentity file;
  struct ByteRange first_page;
};

// How a file that is still open stood after the call before the present one.
struct GrowthRecord {
  struct RecordHeader header;
  __u64 time;
  struct FileIdentity file;
  __u64 size;
  __u64 allocated;
  __u64 written;
  __u64 mapped_to_write;
};

// What decides whether a call on a file is preceded by such a record. The preload collector follows the same rule.
struct Progress {
  __u64 size, filled;  // `filled` is as much of the size as writes through this descriptor can explain
  __u64 reported_size, reported_filled;
  __u64 age;    // from the first call to the last
  __u64 pause;  // from the last call to this one
};

// Both limits are relative, so that a file gives some hundreds of records however large or long-lived it is.
static inline int is_large_step(__u64 from, __u64 to) {
  enum { kLeastStep = 256 << 10, kStepsPerSize = 64 };
  const __u64 step = to > from ? to - from : from - to;
  return step >= kLeastStep && step >= to / kStepsPerSize;
}

static inline int is_worth_reporting(const struct Progress* now) {
  enum { kLeastPause = 1000 * 1000, kPausesPerAge = 16 };
  if (now->filled == now->reported_filled && now->size == now->reported_size) return 0;
  return is_large_step(now->reported_filled, now->filled) || is_large_step(now->reported_size, now->size) ||
         (now->pause >= kLeastPause && now->pause >= now->age / kPausesPerAge);
}

// The values of two maps, in which sea-collector finds what is left when the job ends.

struct OpenFile {
  struct UseRecord record;
  __u64 read_end;
  __u64 written_end;
  __u64 ranges_locked;
  __u64 reported_size;
  __u64 reported_filled;
};

struct Process {
  struct ExitRecord record;
  __u64 parents_memory;    // the peak that the kernel carried over its first exec
  __u64 descriptor_bound;  // no descriptor with an OpenFile is higher
  __u64 open_files;
  __u64 live_threads;
};
