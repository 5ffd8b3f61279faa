// The life of an OpenFile: from when a process opens or first uses a file, to the record of its sums.
//
// Duplicated descriptors share one. It belongs to the descriptor through which it was first seen, and ends with that.
// A later call through another descriptor starts a new one, so ending one early loses nothing.
#pragma once

#include <linux/magic.h>

#include "bpf/paths.h"

// Bounds the time that one call can spend in end_descriptors. It is the usual value of fs.nr_open.
enum { kMostDescriptors = 1 << 20 };

// With the inode, since a file that was closed unseen, as through io_uring, leaves its address to another.
struct FileKey {
  __u64 file;
  __u64 inode;
  __u64 group;
};

struct DescriptorKey {
  __u32 group;
  __u32 descriptor;
};

GROWING_MAP(open_files, struct FileKey, struct OpenFile, kMostOpenFiles);
GROWING_MAP(descriptors, struct DescriptorKey, struct FileKey, kMostOpenFiles);

static struct OpenFile unused_file;

static __always_inline struct FileKey key_of(const struct Thread* thread, struct file* file) {
  return (struct FileKey){(__u64)file, (__u64)BPF_CORE_READ(file, f_inode), thread->group};
}

static __always_inline __u64 size_of(struct file* file) { return BPF_CORE_READ(file, f_inode, i_size); }

// Whether the file is of a kind in which nothing is stored.
static __always_inline bool is_virtual(struct file* file) {
  switch (BPF_CORE_READ(file, f_inode, i_sb, s_magic)) {
    case PROC_SUPER_MAGIC:
    case SYSFS_MAGIC:
    case CGROUP_SUPER_MAGIC:
    case CGROUP2_SUPER_MAGIC:
    case DEBUGFS_MAGIC:
    case TRACEFS_MAGIC:
    case SECURITYFS_MAGIC:
    case SELINUX_MAGIC:
      return true;
    default:
      return false;
  }
}

// As are the files behind memfd_create, eventfd and their like.
static __always_inline bool is_in_no_directory(struct file* file) {
  struct dentry* dentry = BPF_CORE_READ(file, f_path.dentry);
  return BPF_CORE_READ(dentry, d_parent) == dentry;
}

__noinline int end_descriptor(struct Thread* thread, __u32 descriptor) {
  if (thread == NULL) return 0;
  const struct DescriptorKey place = {thread->group, descriptor};
  const struct FileKey* found = bpf_map_lookup_elem(&descriptors, &place);
  if (found == NULL) return 0;
  const struct FileKey key = *found;
  // Of two threads that race, one goes on.
  if (bpf_map_delete_elem(&descriptors, &place) != 0) return 0;
  struct Process* process = process_of(thread);
  if (process != NULL) __sync_fetch_and_add(&process->open_files, -1);
  struct OpenFile* file = bpf_map_lookup_elem(&open_files, &key);
  if (file == NULL) return 0;
  struct UseRecord* record = &file->record;
  const __u64 ranges = opaque(record->range_count);
  if (record->first_time != 0 && ranges <= kMostRanges)
    send(&record->header, kUseRecord, offsetof(struct UseRecord, ranges) + ranges * sizeof(struct ByteRange));
  thread->closed_file = record->file;
  thread->closed_size = record->size;
  bpf_map_delete_elem(&open_files, &key);
  return 1;
}

__noinline int end_next_descriptor(struct Thread* thread) {
  if (thread == NULL || thread->next_to_end > thread->last_to_end) return 1;
  if (!end_descriptor(thread, thread->next_to_end++)) return 0;
  const struct Process* process = process_of(thread);
  return process == NULL || process->open_files == 0;
}

REPEAT(end_some_descriptors, 64, end_next_descriptor, Thread)
REPEAT(end_many_descriptors, 128, end_some_descriptors, Thread)
REPEAT(end_most_descriptors, kMostDescriptors / 64 / 128, end_many_descriptors, Thread)

static __always_inline void end_descriptors(struct Thread* thread, __u32 first, __u32 last) {
  const struct Process* process = process_of(thread);
  if (process == NULL || process->open_files == 0) return;
  thread->next_to_end = first;
  thread->last_to_end = last < process->descriptor_bound ? last : process->descriptor_bound;
  end_most_descriptors(thread);
}

static __always_inline void end_all_descriptors(struct Thread* thread) { end_descriptors(thread, 0, ~0U); }

// Returns whether the time of the close is wanted. Closing any duplicate of a descriptor waits for the file's writes.
__noinline int begin_close(struct Thread* thread, __u32 descriptor) {
  if (thread == NULL) return false;
  thread->duplicate_of[0] = 0;
  if (end_descriptor(thread, descriptor)) return true;
  const struct FileKey key = key_of(thread, file_at(descriptor));
  thread->duplicate_of[0] = key.file;
  thread->duplicate_of[1] = key.inode;
  return key.file != 0;
}

__noinline int note_close_of_duplicate(const struct Thread* thread) {
  if (thread == NULL) return 0;
  const struct FileKey key = {thread->duplicate_of[0], thread->duplicate_of[1], thread->group};
  struct OpenFile* file = bpf_map_lookup_elem(&open_files, &key);
  if (file != NULL) __sync_fetch_and_add(&file->record.other_time, thread->duration);
  return 0;
}

// The sums went before the call, while the inode's number could not yet be another file's. But a network file system
// may do its writing in close, and that time is worth a record of its own.
__noinline int report_slow_close(const struct Thread* thread) {
  if (thread == NULL) return 0;
  struct UseRecord record;
  __builtin_memset(&record, 0, offsetof(struct UseRecord, ranges));
  record.first_time = thread->started;
  record.last_time = thread->started + thread->duration;
  record.file = thread->closed_file;
  record.other_time = thread->duration;
  record.size = thread->closed_size;
  return send(&record.header, kUseRecord, offsetof(struct UseRecord, ranges));
}

static __always_inline __u32 truncation_asked_for(const struct Thread* thread) {
  __u64 flags = argument(thread, thread->call.flags);
  if (thread->call.action == kOpenHow) bpf_probe_read_user(&flags, sizeof flags, (void*)flags);
  return thread->call.action == kCreate ? O_TRUNC : flags & O_TRUNC;
}

// Leaves the record in the draft.
__noinline int report_open(const struct Thread* thread, __u32 descriptor, bool inherited) {
  struct Draft* draft = the_draft();
  if (draft == NULL || thread == NULL) return false;
  struct file* file = file_at(descriptor);
  struct inode* inode = BPF_CORE_READ(file, f_inode);
  struct OpenRecord* record = &draft->open;
  *record = (struct OpenRecord){.time = thread->started, .inherited = inherited};
  record->file.inode = BPF_CORE_READ(inode, i_ino);
  record->file.device = BPF_CORE_READ(inode, i_sb, s_dev);
  record->file.process = thread->process;
  record->size = BPF_CORE_READ(inode, i_size);
  record->flags = BPF_CORE_READ(file, f_flags);
  record->unnamed = is_unnamed(file);
  if (!inherited) {
    record->duration = thread->duration;
    record->created = ((BPF_CORE_READ(file, f_mode) & kFileWasCreated) | (record->flags & __O_TMPFILE)) != 0;
    record->flags |= truncation_asked_for(thread);
    record->route = thread->route;
  }
  draft->text_size = 0;
  if (record->route == kThroughView) {
    record->flags = thread->arguments[kAnnouncedCall];
    record->created = (record->flags & (O_EXCL | __O_TMPFILE)) != 0;
    const long size = bpf_probe_read_user_str(draft->text, kLongestPath, (void*)thread->arguments[kAnnouncedPath]);
    if (size <= 0) record->route = kWithoutView;
    if (size > 0) draft->text_size = size;
  }
  if (write_components_of_file(draft, file, descriptor) == kWritten) return send_draft(draft, kOpenRecord);
  count_loss();
  return false;
}

// For a regular file. Tells user space of it, so that the sums have a path to go with.
__noinline int begin_file(struct Thread* thread, __u32 descriptor, bool inherited) {
  const struct Draft* draft = the_draft();
  if (draft == NULL || thread == NULL) return 0;
  struct file* file = file_at(descriptor);
  struct Process* process = process_of(thread);
  if (process == NULL || is_virtual(file) || is_in_no_directory(file)) return 0;
  const struct FileKey key = key_of(thread, file);
  const struct DescriptorKey place = {thread->group, descriptor};
  const long error =
      descriptor < kMostDescriptors ? bpf_map_update_elem(&open_files, &key, &unused_file, BPF_NOEXIST) : -E2BIG;
  if (error != 0) {
    if (error != -EEXIST) count_loss();
    if (!inherited) report_open(thread, descriptor, false);
    return 0;
  }
  end_descriptor(thread, descriptor);
  struct OpenFile* sums = bpf_map_lookup_elem(&open_files, &key);
  if (sums != NULL && report_open(thread, descriptor, inherited)) {
    sums->record.file = draft->open.file;
    sums->record.size = sums->reported_size = draft->open.size;
    if (bpf_map_update_elem(&descriptors, &place, &key, BPF_ANY) == 0) {
      __sync_fetch_and_or(&process->descriptor_bound, descriptor);
      __sync_fetch_and_add(&process->open_files, 1);
      return 0;
    }
    count_loss();
  }
  bpf_map_delete_elem(&open_files, &key);
  return 0;
}
