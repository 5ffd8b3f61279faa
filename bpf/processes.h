// The job's tree of processes, and what each has cost.
#pragma once

#include <linux/futex.h>

#include "bpf/open_files.h"
#include "bpf/privilege.h"

enum { kLockPi2 = 13 };  // FUTEX_LOCK_PI2, which older headers lack

struct ExecDraft {
  struct ExecRecord record;
  char arguments[kLongestArguments];
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct ExecDraft);
} exec_drafts SEC(".maps");

// How deep the job's PID namespace is. A descendant has an id at this level, whatever namespace it makes.
static __u32 namespace_level;

static __always_inline bool begin_process(struct Thread* thread, struct task_struct* task) {
  struct pid* ids = BPF_CORE_READ(task, thread_pid);
  const struct upid* id = (void*)ids + bpf_core_field_offset(struct pid, numbers) +
                          (__u64)namespace_level * bpf_core_type_size(struct upid);
  const __u32 group = task->tgid;
  const struct Process process = {.record = {.process = BPF_CORE_READ(id, nr), .threads = 1}, .live_threads = 1};
  if (bpf_map_update_elem(&processes, &group, &process, BPF_ANY) != 0) return false;
  thread->group = group;
  thread->process = process.record.process;
  return true;
}

// For the task that sea-collector has marked.
__noinline int adopt_current_task(struct Thread* thread) {
  if (thread == NULL) return 0;
  struct task_struct* task = current_task();
  namespace_level = BPF_CORE_READ(task, thread_pid, level);
  note_root();
  thread->hidden = !may_watch_current_task() || !begin_process(thread, task);
  if (thread->hidden) count_loss();
  return 0;
}

static __always_inline bool begin_child(const struct Thread* parent, struct Thread* child, struct task_struct* task) {
  if ((__u32)task->tgid != parent->group) {
    if (!begin_process(child, task)) return false;
    struct ForkRecord record = {.time = bpf_ktime_get_ns(), .process = child->process, .parent = parent->process};
    send(&record.header, kForkRecord, sizeof record);
    return true;
  }
  struct Process* process = process_of(parent);
  if (process == NULL) return false;
  child->group = parent->group;
  child->process = parent->process;
  __sync_fetch_and_add(&process->live_threads, 1);
  __sync_fetch_and_add(&process->record.threads, 1);
  return true;
}

static __always_inline void follow_child(const struct Thread* parent, struct task_struct* task) {
  struct Thread* child = bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (child != NULL && begin_child(parent, child, task)) return;
  count_loss();
  // Or it would be taken for the job's first task.
  if (child != NULL) child->hidden = true;
}

static __always_inline bool is_32_bit_program(struct linux_binprm* program) {
  return BPF_CORE_READ(program, buf[4]) == 1;  // EI_CLASS, ELFCLASS32
}

static __always_inline void note_exec(struct Thread* thread, struct task_struct* task, struct linux_binprm* program) {
  thread->hidden = !may_watch_program(task, program);
  thread->call.action = kIgnore;
  end_all_descriptors(thread);
  const __u32 only = 0;
  struct ExecDraft* draft = bpf_map_lookup_elem(&exec_drafts, &only);
  struct Process* process = process_of(thread);
  if (draft == NULL || process == NULL) return;
  if (process->parents_memory == 0) process->parents_memory = BPF_CORE_READ(task, signal, maxrss);
  draft->record = (struct ExecRecord){.time = bpf_ktime_get_ns(), .process = thread->process};
  draft->record.input_is_pipe = type_of(file_at(0)) == kPipe;
  draft->record.unseen = thread->hidden || is_32_bit_program(program);
  // The program has not run yet, so these are still what its caller gave.
  const __u64 start = BPF_CORE_READ(task, mm, arg_start);
  // The helper takes 32 bits, and Linux 5.14 does not carry a bound over to those from a comparison of all 64.
  __u32 size = opaque(BPF_CORE_READ(task, mm, arg_end) - start);
  if (size > kLongestArguments) size = kLongestArguments;
  if (bpf_probe_read_user(draft->arguments, size, (void*)start) != 0) {
    count_loss();
    size = 0;
  }
  send(&draft->record.header, kExecRecord, sizeof draft->record + size);
}

// futex(word, operation, value). The C library's mutexes, and most others, hold 2 while they are contended.
// FUTEX_WAIT_BITSET is left out: Rust's mutexes wait with it, but so do condition variables, whose counter may be 2.
static __always_inline bool waits_for_mutex(const __u64* arguments) {
  const __u32 operation = arguments[1] & FUTEX_CMD_MASK;
  return (operation == FUTEX_WAIT && (__u32)arguments[2] == 2) || operation == FUTEX_LOCK_PI || operation == kLockPi2;
}

static __always_inline void note_mutex_wait(const struct Thread* thread) {
  struct Process* process = process_of(thread);
  if (process != NULL) __sync_fetch_and_add(&process->record.mutex_wait, thread->duration);
}

static __always_inline void raise_peak(struct Process* process, __s64 pages) {
  const __u64 bytes = pages * settings.page_size;
  if (pages > 0 && bytes > process->record.peak_memory) process->record.peak_memory = bytes;
}

// The kernel's own peak for a process is exact, but starts at the size of the parent from which it was copied.
// Below that, the counters of the address space have to do, for as long as the task has one.
__noinline int note_memory(const struct Thread* thread) {
  struct Process* process = thread != NULL ? process_of(thread) : NULL;
  if (process == NULL) return 0;
  struct task_struct* task = current_task();
  const __u64 peak = BPF_CORE_READ(task, signal, maxrss);
  if (peak > process->parents_memory) raise_peak(process, (__s64)peak);
  struct mm_struct* memory = BPF_CORE_READ(task, mm);
  raise_peak(process, (__s64)BPF_CORE_READ(memory, hiwater_rss));
  // Pages of files, anonymous ones and shared memory. The third counter is of swap.
  if (bpf_core_field_exists(memory->rss_stat[0].count))
    raise_peak(process, BPF_CORE_READ(memory, rss_stat[0].count) + BPF_CORE_READ(memory, rss_stat[1].count) +
                            BPF_CORE_READ(memory, rss_stat[3].count));
  struct mm_struct___with_atomics* earlier = (void*)memory;
  if (bpf_core_field_exists(earlier->rss_stat.count))
    raise_peak(process, BPF_CORE_READ(earlier, rss_stat.count[0].counter) +
                            BPF_CORE_READ(earlier, rss_stat.count[1].counter) +
                            BPF_CORE_READ(earlier, rss_stat.count[3].counter));
  return 0;
}

static __always_inline void count_up_to(__u64 now, __u64* counted, __u64* sum) {
  __sync_fetch_and_add(sum, now - *counted);
  *counted = now;
}

static __always_inline void count_times(struct Thread* thread, struct Process* process, struct task_struct* task) {
  struct CpuTimes* sums = &process->record.times;
  count_up_to(task->se.sum_exec_runtime, &thread->counted.running, &sums->running);
  count_up_to(task->utime, &thread->counted.user, &sums->user);
  count_up_to(task->stime, &thread->counted.system, &sums->system);
  if (bpf_core_field_exists(task->sched_info.run_delay))
    count_up_to(task->sched_info.run_delay, &thread->counted.waiting, &sums->waiting);
}

// Before the parent can learn of it, so that what the parent does next comes later in the trace.
static __always_inline void note_thread_exit(struct Thread* thread, struct task_struct* task) {
  struct Process* process = process_of(thread);
  if (process == NULL) return;
  if (!thread->hidden) {
    count_times(thread, process, task);
    note_memory(thread);
    const int status = BPF_CORE_READ(task, signal, group_exit_code);
    process->record.status = status != 0 ? status : task->exit_code;
  }
  if (__sync_fetch_and_add(&process->live_threads, -1) != 1) return;
  end_all_descriptors(thread);
  process->record.time = bpf_ktime_get_ns();
  thread->is_last = true;
}

// Only now is the thread's last stretch on a CPU counted, and for a short process that is most of its time.
static __always_inline void note_thread_gone(struct Thread* thread, struct task_struct* task) {
  struct Process* process = process_of(thread);
  if (process == NULL) return;
  if (!thread->hidden) count_times(thread, process, task);
  if (!thread->is_last) return;
  send(&process->record.header, kExitRecord, sizeof process->record);
  const __u32 group = thread->group;
  bpf_map_delete_elem(&processes, &group);
}
