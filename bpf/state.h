// What the programs remember, and how they tell user space.
//
// A function that is not static is verified once by itself, and not at each call, which keeps loading fast.
// The verifier then takes its pointers for possibly null, so it has to check them.
//
// The programs must load on Linux 5.14. It has no bpf_loop, takes no map's key through such a function's pointer, and
// lets no helper read a byte of the stack that was not written.
#pragma once

#include "bpf/kernel.h"
#include "bpf/marks.h"
#include "bpf/shared.h"

enum {
  kMostProcesses = 1 << 15,
  kMostOpenFiles = 1 << 16,
  // sea-collector looks at the ring every few milliseconds, and is woken only when this much more has piled up.
  kWakeEvery = 256 << 10,
};

const volatile struct TracerSettings settings = {};
__u64 lost = 0;
__u32 stopped = false;
__u32 is_in_run = false;

// Only the job's tasks have one. sea-collector gives the first an empty one.
struct Thread {
  __u32 group;    // the process's id outside all namespaces; 0 until the first task is adopted
  __u32 process;  // its id in the job's namespace
  bool hidden;    // it has privileges that the user lacks
  bool is_last;   // of its process to exit
  struct CpuTimes counted;
  // The system call that it is in.
  bool is_in_call;
  bool is_own_call;  // Sea's, and not the job's
  __u8 route;
  struct Call call;
  __u64 arguments[kArgumentSlots];
  __u64 started;
  __u64 duration;
  __s64 result;
  struct FileIdentity closed_file;
  __u64 closed_size;
  __u64 duplicate_of[2];  // a FileKey's file and inode, if the sums outlive the descriptor that it closes
  __u32 next_to_end;      // of a range of descriptors
  __u32 last_to_end;
  __u64 last_page_at;  // when a fault last added one to the cache
};

struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, struct Thread);
} threads SEC(".maps");

// Allocating in advance would take longer than many jobs do.
#define GROWING_MAP(name, Key, Value, most) \
  struct {                                  \
    __uint(type, BPF_MAP_TYPE_HASH);        \
    __uint(map_flags, BPF_F_NO_PREALLOC);   \
    __uint(max_entries, most);              \
    __type(key, Key);                       \
    __type(value, Value);                   \
  } name SEC(".maps")

GROWING_MAP(processes, __u32, struct Process, kMostProcesses);

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

static __always_inline void count_loss(void) { __sync_fetch_and_add(&lost, 1); }

static __always_inline struct Thread* thread_of(struct task_struct* task) {
  return stopped ? NULL : bpf_task_storage_get(&threads, task, NULL, 0);
}

static __always_inline struct Process* process_of(const struct Thread* thread) {
  const __u32 group = thread->group;
  return bpf_map_lookup_elem(&processes, &group);
}

// Defines a function that calls `step` up to `count` times, and returns nonzero as soon as that does. The verifier
// follows every round of a loop, so a long one is made of short ones, each of which it follows once.
#define REPEAT(name, count, step, tag)                                  \
  __noinline int name(struct tag* context) {                            \
    _Pragma("nounroll") for (int round = 0; round < (count); ++round) { \
      if (step(context) != 0) return 1;                                 \
    }                                                                   \
    return 0;                                                           \
  }

static __always_inline __u64 argument(const struct Thread* thread, __u8 position) {
  return thread->arguments[position % kArgumentSlots];
}

static __always_inline bool send(struct RecordHeader* record, enum RecordType type, __u64 size) {
  const __u64 waiting = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
  const bool wake = waiting % kWakeEvery + size + BPF_RINGBUF_HDR_SZ >= kWakeEvery;
  *record = (struct RecordHeader){size, type};
  if (bpf_ringbuf_output(&ring, record, size, wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) == 0) return true;
  count_loss();
  return false;
}

// Hides from the compiler what it knows of a value, so that it keeps a check of bounds that the verifier needs.
static __always_inline __u64 opaque(__u64 value) {
  asm volatile("" : "+r"(value));
  return value;
}
