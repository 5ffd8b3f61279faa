// What happens at the two ends of a system call.
#pragma once

#include "bpf/processes.h"
#include "bpf/uses.h"
#include "bpf/view.h"

enum { kSlowClose = 100 * 1000 };  // nanoseconds

// Returns whether there will be anything to do when the call returns.
__noinline int begin_call(struct Thread* thread) {
  if (thread == NULL) return false;
  const __u64* arguments = thread->arguments;
  // The view announces what such a call was for.
  if (thread->is_own_call && thread->call.action <= kList) return false;
  switch (thread->call.action) {
    case kHearView:
      return is_in_run && arguments[kMarkArgument] == kAnnouncementMark;
    case kClose:
      return begin_close(thread, arguments[0]);
    case kReplace:
      return begin_close(thread, arguments[1]);
    case kCloseRange:
      end_descriptors(thread, arguments[0], arguments[1]);
      return false;
    case kEndProcess:
      // Some kernels have taken its files and memory by the time they say that a task exits.
      end_all_descriptors(thread);
      note_memory(thread);
      return false;
    case kMap:
      return maps_file(arguments);
    case kClone:
      return is_clone(arguments[1]);
    case kFcntl:
      return fcntl_locks(arguments[1]);
    case kFutex:
      return waits_for_mutex(arguments);
    default:
      return true;
  }
}

static __always_inline void end_open(struct Thread* thread) {
  struct file* file = thread->result >= 0 ? file_at(thread->result) : NULL;
  if (file != NULL && type_of(file) == kRegularFile && (BPF_CORE_READ(file, f_flags) & O_PATH) == 0) {
    begin_file(thread, thread->result, false);
  } else if (file == NULL || !is_virtual(file)) {
    report_path_call(thread);
  }
}

__noinline int end_path_call(struct Thread* thread) {
  if (thread == NULL) return 0;
  struct Call* call = &thread->call;
  // With no path, such a call is about its descriptor.
  const bool has_path = first_character(argument(thread, call->subject.detail)) != 0;
  switch (thread->route == kThroughView && call->action != kOpen ? kLookUp : call->action) {
    case kOpen:
    case kOpenHow:
    case kCreate:
      if (has_path || thread->result >= 0) end_open(thread);
      return 0;
    case kList:
      // The call that only finds the end is no listing.
      if (thread->result > 0 && !is_virtual(file_at(argument(thread, call->subject.descriptor)))) break;
      return 0;
    case kChangeDirectory:
      // The path was relative to a directory that the task has now left.
      if (thread->result == 0) call->subject.detail = kAbsent;
      if (has_path) break;
      return 0;
    case kAlter:
      if (has_path) break;
      note_use(thread, kToDoOther, 0, 0);
      return 0;
    case kChangeNames:
      if (has_path || thread->result == 0) break;
      return 0;
    default:
      if (has_path) break;
      return 0;
  }
  return report_path_call(thread);
}

static __always_inline void end_transfer(struct Thread* thread) {
  const __u8 action = thread->call.action;
  const bool has_offset = action == kReadAt || action == kWriteAt;
  note_use(thread, action == kRead || action == kReadAt ? kToRead : kToWrite,
           has_offset ? argument(thread, thread->call.subject.detail) : kAtPosition, thread->result);
}

static __always_inline void end_call(struct Thread* thread) {
  const bool succeeded = thread->result >= 0 || thread->result < -kHighestError;
  switch (thread->call.action) {
    case kRead:
    case kWrite:
    case kReadAt:
    case kWriteAt:
      if (succeeded) end_transfer(thread);
      break;
    case kCopy:
      if (succeeded) note_kernel_copy(thread);
      break;
    case kClone:
      if (succeeded) note_clone(thread);
      break;
    case kMap:
      if (succeeded) note_mapping(thread);
      break;
    case kOtherUse:
      note_use(thread, kToDoOther, 0, 0);
      break;
    case kFlock:
      note_use(thread, flock_waits(thread->arguments[1]) ? kToWaitForLock : kToDoOther, 0, 0);
      break;
    case kFcntl:
      note_use(thread, fcntl_waits(thread->arguments[1]) ? kToWaitForLock : kToDoOther, 0, 0);
      break;
    case kFutex:
      note_mutex_wait(thread);
      break;
    case kClose:
    case kReplace:
      if (thread->duration < kSlowClose) break;
      thread->duplicate_of[0] != 0 ? note_close_of_duplicate(thread) : report_slow_close(thread);
      break;
    default:
      end_path_call(thread);
  }
}
