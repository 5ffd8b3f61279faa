// What only a job in a `sea run` needs: the calls that its view announces, and the pages that it waits for.
#pragma once

#include "bpf/state.h"

// A fault reads its pages in one burst. Another that comes so soon did not wait for a server either.
enum { kLongestBurst = 100 * 1000 };  // nanoseconds

static __always_inline bool has_own_mark(const struct Thread* thread, __u64 number) {
  const __u64* arguments = thread->arguments;
  return is_in_run && arguments[kMarkArgument] == (kOwnCallMark ^ number ^ arguments[0] ^ arguments[1]);
}

// Makes the announced call the one that the thread is returning from. Returns false if there is nothing to report.
static __always_inline bool take_announcement(struct Thread* thread) {
  __u64* arguments = thread->arguments;
  const __u64 number = opaque(arguments[kAnnouncedCall] >> 32);
  if (number >= kMostCalls) return false;
  const struct Call* like = (const struct Call*)&settings.calls[number];
  const __u8 action = like->action;
  if (action < kOpen || action > kList) return false;
  thread->call = (struct Call){.action = action,
                               .kind = like->kind,
                               .subject = {kWorkingDirectory, kAnnouncedPath},
                               .target = {kAbsent, arguments[kAnnouncedTarget] != 0 ? kAnnouncedTarget : kAbsent},
                               .flags = kAnnouncedCall};
  thread->route = kThroughView;
  thread->result = (__s64)arguments[kAnnouncedResult];
  // The process may have a clock of its own.
  if (arguments[kAnnouncedStart] < thread->started) {
    thread->duration = thread->started - arguments[kAnnouncedStart];
    thread->started = arguments[kAnnouncedStart];
  }
  if (arguments[kAnnouncedPath] == 0 && thread->result >= 0) count_loss();
  return arguments[kAnnouncedPath] != 0;
}

static __always_inline void note_new_page(struct Thread* thread, void* added) {
  const __u64 now = bpf_ktime_get_ns();
  const bool is_same_fault = now - thread->last_page_at < kLongestBurst;
  thread->last_page_at = now;
  if (is_same_fault) return;
  const struct inode* inode = NULL;
  __u64 index = 0;
  if (bpf_core_type_exists(struct folio)) {
    inode = BPF_CORE_READ((struct folio*)added, mapping, host);
    index = BPF_CORE_READ((struct folio*)added, index);
  } else {
    inode = BPF_CORE_READ((struct page*)added, mapping, host);
    index = BPF_CORE_READ((struct page*)added, index);
  }
  if ((BPF_CORE_READ(inode, i_mode) & kFileTypeMask) != kRegularFile) return;
  struct PageMissRecord record = {
      .time = now,
      .file = {BPF_CORE_READ(inode, i_ino), BPF_CORE_READ(inode, i_sb, s_dev), thread->process},
      .first_page = {index * settings.page_size, (index + 1) * settings.page_size}};
  send(&record.header, kPageMissRecord, sizeof record);
}
