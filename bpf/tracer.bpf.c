// The programs. Every task on the node runs them, so each first looks for the mark that only the job's tasks have.
#include "bpf/calls.h"

// The kernel lets only programs with a licence that suits the GPL read its memory.
char licence[] SEC("license") = "Dual MIT/GPL";

static __always_inline struct Thread* watched_thread(void) {
  struct Thread* thread = thread_of(current_task());
  return thread != NULL && thread->group != 0 && !thread->hidden ? thread : NULL;
}

SEC("tp_btf/sys_enter")
int on_call(const __u64* context) {
  struct task_struct* task = current_task();
  struct Thread* thread = thread_of(task);
  if (thread == NULL) return 0;
  if (thread->group == 0 && !thread->hidden) adopt_current_task(thread);
  thread->call.action = kIgnore;
  thread->is_in_call = true;
  const __u64 number = opaque(context[1]);
  if (thread->hidden || number >= kMostCalls || is_in_32_bit_call(task)) return 0;
  thread->call = *(const struct Call*)&settings.calls[number];
  if (thread->call.action == kIgnore) return 0;
  read_arguments((void*)context[0], thread->arguments);
  thread->arguments[kWorkingDirectory] = AT_FDCWD;
  thread->is_own_call = has_own_mark(thread, number);
  thread->route = is_in_run ? kAroundView : kWithoutView;
  if (begin_call(thread)) {
    thread->started = bpf_ktime_get_ns();
  } else {
    thread->call.action = kIgnore;
  }
  return 0;
}

SEC("tp_btf/sys_exit")
int on_return(const __u64* context) {
  struct Thread* thread = watched_thread();
  if (thread == NULL) return 0;
  thread->is_in_call = false;
  if (thread->call.action == kIgnore) return 0;
  thread->duration = bpf_ktime_get_ns() - thread->started;
  thread->result = (__s64)context[1];
  if (thread->call.action != kHearView || take_announcement(thread)) end_call(thread);
  thread->call.action = kIgnore;
  return 0;
}

// sea-collector attaches this one only for a job in a run.
SEC("tp_btf/mm_filemap_add_to_page_cache")
int on_new_page(const __u64* context) {
  struct Thread* thread = watched_thread();
  if (thread != NULL && !thread->is_in_call) note_new_page(thread, (void*)context[0]);
  return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(const __u64* context) {
  const struct Thread* parent = watched_thread();
  if (parent != NULL) follow_child(parent, (void*)context[1]);
  return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(const __u64* context) {
  struct Thread* thread = watched_thread();
  if (thread != NULL) note_exec(thread, current_task(), (void*)context[2]);
  return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(const __u64* context) {
  struct task_struct* task = (void*)context[0];
  struct Thread* thread = thread_of(task);
  if (thread != NULL) note_thread_exit(thread, task);
  return 0;
}

SEC("tp_btf/sched_switch")
int on_switch(const __u64* context) {
  struct task_struct* leaving = (void*)context[1];
  struct Thread* thread = leaving->__state == kTaskDead ? thread_of(leaving) : NULL;
  if (thread != NULL) note_thread_gone(thread, leaving);
  return 0;
}
