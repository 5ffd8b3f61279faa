#include "bpf/collector/call_table.h"

#include "bpf/system_calls.h"

namespace sea::collector {
namespace {

static_assert(syscalls::kTable.size() <= kMostCalls);
static_assert(syscalls::kWorkingDirectory == kWorkingDirectory && syscalls::kAbsent == kAbsent);

Action action_for(const syscalls::SystemCall& call) {
  using syscalls::Kind;
  const auto is = [&](Kind kind) { return call.kind == kind; };
  // An exec that succeeds does not return as this call.
  if (call.looks_up()) return call.takes_path() ? kLookUp : kIgnore;
  if (call.changes_file()) return call.takes_path() ? kAlter : kOtherUse;
  if (call.changes_names()) return kChangeNames;
  const bool has_offset = call.subject.detail != kAbsent;
  if (is(Kind::read)) return has_offset ? kReadAt : kRead;
  if (is(Kind::write) || is(Kind::write_vector)) return has_offset ? kWriteAt : kWrite;
  if (is(Kind::splice) || is(Kind::copy_range)) return kCopy;
  if (is(Kind::resize) || is(Kind::sync)) return kOtherUse;
  if (is(Kind::list) || is(Kind::old_list)) return kList;
  if (is(Kind::open)) return kOpen;
  if (is(Kind::open_how)) return kOpenHow;
  if (is(Kind::create)) return kCreate;
  if (is(Kind::change_directory)) return kChangeDirectory;
  if (is(Kind::ioctl)) return kClone;
  if (is(Kind::map)) return kMap;
  if (is(Kind::flock)) return kFlock;
  if (is(Kind::fcntl)) return kFcntl;
  if (is(Kind::replace)) return kReplace;
  if (is(Kind::close)) return kClose;
  if (is(Kind::close_range)) return kCloseRange;
  if (is(Kind::futex)) return kFutex;
  return is(Kind::exit) ? kEndProcess : kIgnore;
}

}  // namespace

void describe_calls(TracerSettings& settings) {
  for (unsigned number = 0; number < syscalls::kTable.size(); ++number) {
    const syscalls::SystemCall& call = syscalls::kTable[number];
    settings.calls[number] = {static_cast<__u8>(action_for(call)),
                              static_cast<__u8>(call.kind),
                              {call.subject.descriptor, call.subject.detail},
                              {call.target.descriptor, call.target.detail},
                              call.flags};
  }
  settings.calls[SYS_getpid].action = kHearView;
}

}  // namespace sea::collector
