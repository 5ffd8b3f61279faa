// Absolute paths, and the calls that name them.
#pragma once

#include <linux/errno.h>
#include <linux/fcntl.h>

#include "bpf/state.h"

enum {
  kLongestName = 1024,              // of one component; FUSE allows more than NAME_MAX
  kLongestText = 4 * kLongestPath,  // two directories, and a path below each
  kStepsInARow = 46,
};
_Static_assert(kStepsInARow* kStepsInARow >= kLongestPath / 2 + 64, "a walk must have room for components and mounts");

// A record with text, which is too large for the stack.
struct Draft {
  __u64 text_size;
  // Where a walk towards the root stands.
  struct vfsmount* start;
  struct mount* mount;
  struct dentry* mount_root;
  struct dentry* dentry;
  __u64 text_limit;
  __u64 outcome;
  union {
    struct OpenRecord open;
    struct PathRecord call;
  };
  char text[kLongestText + kLongestPath];
};
_Static_assert(sizeof(struct OpenRecord) == sizeof(struct PathRecord), "the text must follow either at once");

// Only the program on sys_exit uses it, and the kernel never runs a program twice at once on one CPU.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct Draft);
} drafts SEC(".maps");

// Paths start where the job's did, even for a process that has since changed its root.
static struct vfsmount* root_mount;
static struct dentry* root_dentry;

enum Outcome { kWritten, kCut, kNowhere };

static __always_inline struct Draft* the_draft(void) {
  const __u32 only = 0;
  return bpf_map_lookup_elem(&drafts, &only);
}

static __always_inline struct mount* mount_of(struct vfsmount* inner) {
  return (void*)inner - bpf_core_field_offset(struct mount, mnt);
}

static __always_inline void note_root(void) {
  struct task_struct* task = current_task();
  root_mount = BPF_CORE_READ(task, fs, root.mnt);
  root_dentry = BPF_CORE_READ(task, fs, root.dentry);
}

static __always_inline int end_walk(struct Draft* draft, enum Outcome outcome) {
  draft->outcome = outcome;
  return 1;
}

static __always_inline void stand_at(struct Draft* draft, struct mount* mount, struct dentry* dentry) {
  draft->mount = mount;
  draft->mount_root = BPF_CORE_READ(mount, mnt.mnt_root);
  draft->dentry = dentry;
}

__noinline int step_towards_root(struct Draft* draft) {
  if (draft == NULL) return 1;
  struct mount* mount = draft->mount;
  struct dentry* dentry = draft->dentry;
  if (mount == mount_of(root_mount) && dentry == root_dentry) return end_walk(draft, kWritten);
  if (dentry == draft->mount_root) {
    stand_at(draft, BPF_CORE_READ(mount, mnt_parent), BPF_CORE_READ(mount, mnt_mountpoint));
    return draft->mount == mount ? end_walk(draft, kWritten) : 0;
  }
  draft->dentry = BPF_CORE_READ(dentry, d_parent);
  if (draft->dentry == dentry) return end_walk(draft, kNowhere);
  const unsigned char* name = BPF_CORE_READ(dentry, d_name.name);
  const __u64 used = opaque(draft->text_size);
  if (used > kLongestText) return end_walk(draft, kCut);
  // Up to the NUL and not by the stored length, which a rename could make that of another name.
  const long size = bpf_probe_read_kernel_str(draft->text + used, kLongestName + 2, name);
  if (size <= 0 || size > kLongestName + 1 || used + size > draft->text_limit) return end_walk(draft, kCut);
  draft->text_size = used + size;
  return 0;
}

REPEAT(take_steps, kStepsInARow, step_towards_root, Draft)
REPEAT(take_all_steps, kStepsInARow, take_steps, Draft)

static __always_inline int walk_to_root(void) {
  struct Draft* draft = the_draft();
  if (draft == NULL) return kCut;
  stand_at(draft, mount_of(draft->start), draft->dentry);
  draft->text_limit = draft->text_size + kLongestPath;
  draft->outcome = kCut;
  take_all_steps(draft);
  return (int)draft->outcome;
}

static __always_inline int write_components(struct Draft* draft, struct vfsmount* mount, struct dentry* dentry) {
  draft->start = mount;
  draft->dentry = dentry;
  return draft->start == root_mount && draft->dentry == root_dentry ? kWritten : walk_to_root();
}

static __always_inline int write_components_of_file(struct Draft* draft, struct file* file, __u32 descriptor) {
  if (file == NULL) return kNowhere;
  const int outcome = write_components(draft, BPF_CORE_READ(file, f_path.mnt), BPF_CORE_READ(file, f_path.dentry));
  // If another thread has closed it meanwhile, its memory may have described someone else's file.
  return file_at(descriptor) == file ? outcome : kCut;
}

static __always_inline bool send_draft(struct Draft* draft, enum RecordType type) {
  const __u64 used = opaque(draft->text_size);
  return used <= sizeof draft->text && send(&draft->call.header, type, sizeof draft->call + used);
}

static __always_inline char first_character(__u64 name) {
  char first = 0;
  bpf_probe_read_user(&first, 1, (void*)name);
  return first;
}

static __always_inline int write_directory(struct Draft* draft, int descriptor, bool is_absolute) {
  if (!is_absolute && descriptor != AT_FDCWD) return write_components_of_file(draft, file_at(descriptor), descriptor);
  const struct fs_struct* places = current_task()->fs;
  if (is_absolute) return write_components(draft, places->root.mnt, places->root.dentry);
  return write_components(draft, places->pwd.mnt, places->pwd.dentry);
}

// `name` is in the task's memory, or 0 for the descriptor itself. A path is read when its call returns: before that,
// its page may not be in memory.
__noinline int write_operand(struct PathSizes* sizes, bool has_directory, int descriptor, __u64 name) {
  struct Draft* draft = the_draft();
  if (draft == NULL || sizes == NULL) return kCut;
  const __u64 start = opaque(draft->text_size);
  if (start > kLongestText) return kCut;
  draft->text[start] = 0;
  const long size = name == 0 ? 0 : bpf_probe_read_user_str(draft->text + start, kLongestPath, (void*)name);
  if (size < 0) return kCut;
  draft->text_size = start + size;
  const int outcome = has_directory ? write_directory(draft, descriptor, draft->text[start] == '/') : kWritten;
  *sizes = (struct PathSizes){.name = size, .directory = draft->text_size - start - size};
  return outcome;
}

static __always_inline __u32 error_of(__s64 result) {
  return result >= 0 ? 0 : result <= -kFirstRestartError ? EINTR : -result;
}

__noinline int report_path_call(const struct Thread* thread) {
  struct Draft* draft = the_draft();
  if (draft == NULL || thread == NULL) return 0;
  const struct Call* call = &thread->call;
  const int descriptor = (int)argument(thread, call->subject.descriptor);
  const __u64 name = argument(thread, call->subject.detail);
  draft->text_size = 0;
  draft->call = (struct PathRecord){.time = thread->started,
                                    .duration = thread->duration,
                                    .process = thread->process,
                                    .flags = argument(thread, call->flags),
                                    .error = error_of(thread->result),
                                    .kind = call->kind,
                                    .route = thread->route};
  // The kernel did not get as far as a directory.
  if (draft->call.error == EFAULT || draft->call.error == ENAMETOOLONG || draft->call.error == ENOSYS) return 0;
  int outcome = write_operand(&draft->call.subject, true, descriptor, name);
  if (outcome == kWritten && call->target.detail != kAbsent)
    outcome = write_operand(&draft->call.target, call->target.descriptor != kAbsent,
                            (int)argument(thread, call->target.descriptor), argument(thread, call->target.detail));
  if (outcome == kCut) count_loss();
  if (outcome != kWritten) return 0;
  if (draft->call.subject.name == 1) draft->call.subject_is_unnamed = is_unnamed(file_at(descriptor));
  send_draft(draft, kPathRecord);
  return 0;
}
