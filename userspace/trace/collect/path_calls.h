#pragma once

#include <fcntl.h>

#include <cstdio>

#include "bpf/system_calls.h"
#include "trace/format/events.h"

namespace sea::trace {

// What a trace calls a system call that is recorded by its path.
constexpr PathCall::Kind path_call_kind(syscalls::Kind kind, uint64_t flags) {
  using syscalls::Kind;
  if (syscalls::SystemCall{kind}.changes_file()) return PathCall::alter;
  if (kind == Kind::list || kind == Kind::old_list) return PathCall::list;
  if (kind == Kind::make_directory) return PathCall::make_directory;
  if (kind == Kind::remove_directory) return PathCall::remove_directory;
  if (kind == Kind::remove) return (flags & AT_REMOVEDIR) != 0 ? PathCall::remove_directory : PathCall::remove;
  if (kind == Kind::rename) return (flags & RENAME_EXCHANGE) != 0 ? PathCall::exchange : PathCall::rename;
  if (kind == Kind::link) return PathCall::link;
  return kind == Kind::symlink ? PathCall::symlink : PathCall::look_up;
}

}  // namespace sea::trace
