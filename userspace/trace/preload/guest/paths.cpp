#include "trace/preload/guest/paths.h"

namespace sea::trace::preload {
namespace {

bool accept(PathText& out, long size) {
  const bool fits = size > 0 && static_cast<size_t>(size) < PathText::capacity() && out.data()[0] == '/';
  out.resize(fits ? size : 0);
  return fits;
}

}  // namespace

bool path_of_descriptor(int fd, PathText& out) {
  if (fd == AT_FDCWD) return accept(out, sys::call(SYS_getcwd, out.data(), PathText::capacity()) - 1);
  return accept(out, sys::readlink(AT_FDCWD, descriptor_path(fd).c_str(), out.data(), PathText::capacity()));
}

bool make_absolute(At path, PathText& out) {
  out.clear();
  if (path.path == nullptr || (path.path[0] != '/' && !path_of_descriptor(path.dir, out))) return false;
  out << (out.size() > 1 && path.path[0] != '\0' ? "/" : "") << path.path;
  if (out.overflowed()) out.clear();
  return out.size() > 0;
}

void note_path_call(const Outcome& outcome, PathCall::Kind kind, At path, At target) {
  const int error = outcome.result < 0 ? errno : 0;
  if (error == EFAULT || error == ENOSYS || error == EBADF || path.path == nullptr) return;
  // A call with an empty path is about its descriptor, which has a path worth recording only as it gains a name.
  const bool by_descriptor = path.path[0] == '\0';
  if (by_descriptor && kind != PathCall::link && kind != PathCall::list) return;
  const Pooled<PathText> first;
  const Pooled<PathText> second;
  // The kernel may have given up before it looked at the second path.
  const bool has_target = target.path != nullptr && error == 0;
  if (has_target && kind == PathCall::symlink) *second << target.path;
  const auto through_proc = descriptor_path(path.dir);
  if (by_descriptor && kind == PathCall::link) path = here(through_proc.c_str());
  if (!make_absolute(path, *first) || (has_target && kind != PathCall::symlink && !make_absolute(target, *second))) {
    if (error == 0) ++channel().lost;
    return;
  }
  send({.kind = Message::path_call,
        .call = kind,
        .time = outcome.start,
        .duration = outcome.duration,
        .value = static_cast<uint32_t>(error)},
       {first->view(), second->view()});
}

long path_call(Call call, PathCall::Kind kind, At path, At target) {
  const Outcome outcome = timed(call);
  note_path_call(outcome, kind, path, target);
  return outcome.result;
}

long change_directory(Call call, const char* path) {
  const Outcome outcome = timed(call);
  note_path_call(outcome, PathCall::look_up, here(outcome.result == 0 ? "." : path));
  return outcome.result;
}

}  // namespace sea::trace::preload
