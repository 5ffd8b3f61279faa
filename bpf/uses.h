// Summing what a process does through its descriptors. Its threads may do so at once, hence the atomic additions.
#pragma once

#include <linux/fs.h>
#include <linux/mman.h>

#include "bpf/open_files.h"

enum { kLockAttempts = 16, kSectorSize = 512 };

enum Purpose { kToRead, kToWrite, kToMapForReading, kToMapForWriting, kToWaitForLock, kToDoOther };

static const __u64 kAtPosition = ~0ULL;  // as preadv2 has it

struct Access {
  __u32 descriptor;
  __u32 purpose;
  __u64 offset;  // or kAtPosition
  __u64 bytes;
  __u64 time;
};

// Neither this nor `larger` branches, so that the verifier has one path to follow through a loop that uses them.
static __always_inline __u64 mask_if_less(__u64 a, __u64 b) { return (__s64)opaque(a - b) >> 63; }
static __always_inline __u64 choose(__u64 mask, __u64 a, __u64 b) { return (a & mask) | (b & ~opaque(mask)); }
static __always_inline __u64 larger(__u64 a, __u64 b) { return choose(mask_if_less(a, b), b, a); }

// With no room for another range the nearest grows, so they cover more than was read but never less.
__noinline int add_range(struct UseRecord* record, __u64 start, __u64 end) {
  if (record == NULL) return 0;
  const __u64 count = opaque(record->range_count);
  __u64 nearest = 0;
  __u64 least_gap = ~0ULL >> 1;
  for (__u64 index = 0; index < kMostRanges && index < record->range_count; ++index) {
    const struct ByteRange* range = &record->ranges[index];
    const __u64 gap = larger(larger(range->start, end) - end, larger(start, range->end) - range->end);
    const __u64 is_nearer = mask_if_less(gap, least_gap);
    nearest = choose(is_nearer, index, nearest);
    least_gap = choose(is_nearer, gap, least_gap);
  }
  if (least_gap > 0 && count < kMostRanges) {
    record->ranges[count] = (struct ByteRange){start, end};
    record->range_count = count + 1;
    return 0;
  }
  struct ByteRange* range = &record->ranges[opaque(nearest) % kMostRanges];
  if (start < range->start) range->start = start;
  if (end > range->end) range->end = end;
  return 0;
}

// A tracing program may not take a spin lock, nor wait for long.
__noinline int note_range(struct OpenFile* file, __u64 start, __u64 end) {
  if (file == NULL || start >= end) return 0;
  for (int attempt = 0; attempt < kLockAttempts; ++attempt) {
    if (__sync_val_compare_and_swap(&file->ranges_locked, 0, 1) != 0) continue;
    add_range(&file->record, start, end);
    __sync_lock_test_and_set(&file->ranges_locked, 0);
    return 0;
  }
  file->record.ranges_incomplete = true;
  return 0;
}

static __always_inline void add_transfer(struct TransferSums* sums, __u64* last_end, const struct Access* access) {
  if (sums->calls > 0 && access->offset != *last_end) __sync_fetch_and_add(&sums->jumps, 1);
  *last_end = access->offset + access->bytes;
  __sync_fetch_and_add(&sums->bytes, access->bytes);
  __sync_fetch_and_add(&sums->calls, 1);
  __sync_fetch_and_add(&sums->time, access->time);
  if (access->bytes < kTinyTransfer) __sync_fetch_and_add(&sums->tiny_calls, 1);
}

static __always_inline void add_mapping(struct UseRecord* record, struct Access* access) {
  const __u64 rest = larger(record->size, access->offset) - access->offset;
  if (access->bytes > rest) access->bytes = rest;
  __sync_fetch_and_add(access->purpose == kToMapForWriting ? &record->mapped_to_write : &record->mapped_to_read,
                       access->bytes);
  __sync_fetch_and_add(&record->other_time, access->time);
}

__noinline int add_access(struct OpenFile* file, struct Access* access) {
  if (file == NULL || access == NULL) return 0;
  struct UseRecord* record = &file->record;
  switch (access->purpose) {
    case kToRead:
      add_transfer(&record->read, &file->read_end, access);
      break;
    case kToWrite:
      add_transfer(&record->written, &file->written_end, access);
      return 0;
    case kToMapForReading:
    case kToMapForWriting:
      add_mapping(record, access);
      break;
    case kToWaitForLock:
      __sync_fetch_and_add(&record->lock_wait, access->time);
      return 0;
    default:
      __sync_fetch_and_add(&record->other_calls, 1);
      __sync_fetch_and_add(&record->other_time, access->time);
      return 0;
  }
  return note_range(file, access->offset, access->offset + access->bytes);
}

// The sums come only when the file is closed, and do not say when it grew.
__noinline int report_growth(const struct Thread* thread, struct OpenFile* file) {
  if (thread == NULL || file == NULL) return 0;
  const struct UseRecord* sums = &file->record;
  const __u64 written = sums->written.bytes + sums->mapped_to_write;
  if (written == 0 && sums->other_calls == 0) return 0;
  const struct Progress progress = {sums->size,
                                    written < sums->size ? written : sums->size,
                                    file->reported_size,
                                    file->reported_filled,
                                    sums->last_time - sums->first_time,
                                    larger(thread->started, sums->last_time) - sums->last_time};
  if (!is_worth_reporting(&progress)) return 0;
  file->reported_size = progress.size;
  file->reported_filled = progress.filled;
  struct GrowthRecord record = {
      {}, sums->last_time, sums->file, sums->size, sums->allocated, sums->written.bytes, sums->mapped_to_write};
  return send(&record.header, kGrowthRecord, sizeof record);
}

// Returns whether the descriptor is of a file that is traced.
__noinline int note_access(struct Thread* thread, struct Access* access) {
  if (thread == NULL || access == NULL) return false;
  struct file* file = file_at(access->descriptor);
  const struct FileKey key = key_of(thread, file);
  const struct inode* inode = (void*)key.inode;
  if ((BPF_CORE_READ(inode, i_mode) & kFileTypeMask) != kRegularFile) return false;
  struct OpenFile* sums = bpf_map_lookup_elem(&open_files, &key);
  if (sums == NULL) {
    if (thread->is_own_call) return false;
    begin_file(thread, access->descriptor, true);
    sums = bpf_map_lookup_elem(&open_files, &key);
    if (sums == NULL) return false;
  }
  // Counted back from the end, which is right for appending too.
  if (access->offset == kAtPosition) access->offset = larger(BPF_CORE_READ(file, f_pos), access->bytes) - access->bytes;
  report_growth(thread, sums);
  if (sums->record.first_time == 0) sums->record.first_time = thread->started;
  sums->record.last_time = thread->started + thread->duration;
  sums->record.size = BPF_CORE_READ(inode, i_size);
  sums->record.allocated = BPF_CORE_READ(inode, i_blocks) * kSectorSize;
  add_access(sums, access);
  return true;
}

static __always_inline void note_use(struct Thread* thread, enum Purpose purpose, __u64 offset, __u64 bytes) {
  struct Access access = {argument(thread, thread->call.subject.descriptor), purpose, offset, bytes, thread->duration};
  note_access(thread, &access);
}

// The two files share the call's time.
static __always_inline void note_copy(struct Thread* thread, struct Access* from, struct Access* to) {
  from->time = type_of(file_at(to->descriptor)) == kRegularFile ? thread->duration / 2 : thread->duration;
  to->time = thread->duration - (note_access(thread, from) ? from->time : 0);
  note_access(thread, to);
}

// The operand's offset is behind a pointer, if it has one, and the call has advanced it.
static __always_inline struct Access side_of_copy(const struct Thread* thread, struct Operand side,
                                                  enum Purpose purpose) {
  const __u64 pointer = argument(thread, side.detail);
  __u64 end = 0;
  const bool has_offset = pointer != 0 && bpf_probe_read_user(&end, sizeof end, (void*)pointer) == 0;
  return (struct Access){argument(thread, side.descriptor), purpose, has_offset ? end - thread->result : kAtPosition,
                         thread->result};
}

__noinline int note_kernel_copy(struct Thread* thread) {
  if (thread == NULL) return 0;
  struct Access from = side_of_copy(thread, thread->call.subject, kToRead);
  struct Access to = side_of_copy(thread, thread->call.target, kToWrite);
  note_copy(thread, &from, &to);
  return 0;
}

static __always_inline bool is_clone(__u32 request) { return request == FICLONE || request == FICLONERANGE; }

// ioctl(target, request, source or range)
__noinline int note_clone(struct Thread* thread) {
  if (thread == NULL) return 0;
  struct file_clone_range range = {.src_fd = (__s64)thread->arguments[2]};
  if ((__u32)thread->arguments[1] == FICLONERANGE &&
      bpf_probe_read_user(&range, sizeof range, (void*)thread->arguments[2]) != 0) {
    count_loss();
    return 0;
  }
  const __u64 rest = larger(size_of(file_at(range.src_fd)), range.src_offset) - range.src_offset;
  const __u64 bytes = range.src_length != 0 ? range.src_length : rest;
  struct Access from = {range.src_fd, kToRead, range.src_offset, bytes};
  struct Access to = {thread->arguments[0], kToWrite, range.dest_offset, bytes};
  note_copy(thread, &from, &to);
  return 0;
}

// mmap(address, length, protection, flags, descriptor, offset)
static __always_inline bool maps_file(const __u64* arguments) { return (arguments[3] & MAP_ANONYMOUS) == 0; }

static __always_inline void note_mapping(struct Thread* thread) {
  const __u64* arguments = thread->arguments;
  const bool writes = (arguments[2] & PROT_WRITE) != 0 && (arguments[3] & MAP_SHARED) != 0;
  note_use(thread, writes ? kToMapForWriting : kToMapForReading, arguments[5], arguments[1]);
}

static __always_inline bool fcntl_waits(__u32 command) { return command == F_SETLKW || command == F_OFD_SETLKW; }
static __always_inline bool fcntl_locks(__u32 command) {
  return fcntl_waits(command) || command == F_SETLK || command == F_OFD_SETLK;
}
static __always_inline bool flock_waits(__u32 operation) { return (operation & (LOCK_NB | LOCK_UN)) == 0; }
