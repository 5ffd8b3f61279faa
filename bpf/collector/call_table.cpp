#include "bpf/collector/call_table.h"

#include <utility>

#include "bpf/system_calls.h"

namespace sea::collector {
namespace {

static_assert(syscalls::kTable.size() <= kMostCalls);
static_assert(syscalls::kWorkingDirectory == kWorkingDirectory && syscalls::kAbsent == kAbsent);

Action action_for(const syscalls::SystemCall& call) {
  using syscalls::Kind;
  // An exec that succeeds does not return as this call.
  if (call.looks_up()) return call.takes_path() ? kLookUp : kIgnore;
  if (call.changes_file()) return call.takes_path() ? kAlter : kOtherUse;
  if (call.changes_names()) return kChangeNames;
  const bool has_offset = call.subject.detail != kAbsent;
  const Action writing = has_offset ? kWriteAt : kWrite;
  const std::initializer_list<std::pair<Kind, Action>> actions{{Kind::open, kOpen},
                                                               {Kind::open_how, kOpenHow},
                                                               {Kind::create, kCreate},
                                                               {Kind::change_directory, kChangeDirectory},
                                                               {Kind::list, kList},
                                                               {Kind::old_list, kList},
                                                               {Kind::read, has_offset ? kReadAt : kRead},
                                                               {Kind::write, writing},
                                                               {Kind::write_vector, writing},
                                                               {Kind::splice, kCopy},
                                                               {Kind::copy_range, kCopy},
                                                               {Kind::resize, kOtherUse},
                                                               {Kind::sync, kOtherUse},
                                                               {Kind::ioctl, kClone},
                                                               {Kind::map, kMap},
                                                               {Kind::flock, kFlock},
                                                               {Kind::fcntl, kFcntl},
                                                               {Kind::replace, kReplace},
                                                               {Kind::close, kClose},
                                                               {Kind::close_range, kCloseRange},
                                                               {Kind::futex, kFutex},
                                                               {Kind::exit, kEndProcess}};
  for (const auto& [kind, action] : actions) {
    if (kind == call.kind) return action;
  }
  return kIgnore;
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
}

}  // namespace sea::collector
