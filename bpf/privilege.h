// Whom the user may watch: no task that ptrace would have kept from them when it was adopted, or when it last ran exec.
#pragma once

#include "bpf/state.h"

static __always_inline bool user_is_root(void) { return settings.user == 0; }

// False too on a kernel that keeps this in a place that is not known here.
static __always_inline bool is_dumpable(struct task_struct* task) {
  const unsigned long mask = 3;  // MMF_DUMPABLE_MASK
  if (bpf_core_field_exists(task->exec_state)) return BPF_CORE_READ(task, exec_state, dumpable) == TASK_DUMPABLE_OWNER;
  struct mm_struct* memory = BPF_CORE_READ(task, mm);
  if (bpf_core_field_exists(memory->flags)) return (BPF_CORE_READ(memory, flags) & mask) == TASK_DUMPABLE_OWNER;
  struct mm_struct___with_bitmap* later = (void*)memory;
  return bpf_core_field_exists(later->flags.__mm_flags) &&
         (BPF_CORE_READ(later, flags.__mm_flags[0]) & mask) == TASK_DUMPABLE_OWNER;
}

// sea-collector has checked this already, but the task may have changed since. It cannot while it runs this.
static __always_inline bool may_watch_current_task(void) {
  if (user_is_root()) return true;
  struct task_struct* task = current_task();
  const struct cred* who = BPF_CORE_READ(task, cred);
  __u64 capabilities = 0;
  return bpf_core_read(&capabilities, sizeof capabilities, &who->cap_permitted) == 0 &&
         (capabilities & ~settings.capabilities) == 0 && is_dumpable(task) &&
         BPF_CORE_READ(who, uid.val) == settings.user && BPF_CORE_READ(who, gid.val) == settings.group &&
         BPF_CORE_READ(who, euid.val) == settings.user && BPF_CORE_READ(who, egid.val) == settings.group &&
         BPF_CORE_READ(who, suid.val) == settings.user && BPF_CORE_READ(who, sgid.val) == settings.group;
}

// The kernel calls an exec secure if it changed ids or gave capabilities, and a program that the user may run but not
// read is not dumpable.
static __always_inline bool may_watch_program(struct task_struct* task, struct linux_binprm* program) {
  return user_is_root() || (BPF_CORE_READ_BITFIELD_PROBED(program, secureexec) == 0 && is_dumpable(task));
}
