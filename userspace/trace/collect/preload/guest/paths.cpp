#include "trace/collect/preload/guest/paths.h"

namespace sea::trace::preload {

bool path_of_descriptor(int fd, Scratch& out) {
  const bool whole = out.fill([fd](char* buffer, size_t size) {
    if (fd != AT_FDCWD) return sys::readlink(AT_FDCWD, descriptor_path(fd).c_str(), buffer, size);
    const long with_null = sys::call(SYS_getcwd, buffer, size);
    return with_null > 0 ? with_null - 1 : with_null;
  });
  if (!whole || !starts_with(out.view(), "/")) out.cut_to(0);
  return !out.view().empty();
}

bool path_for_job(std::string_view real, Scratch& out) {
  if (!out.fill([&](char* buffer, size_t size) { return path_in_run(real, buffer, size); })) out.cut_to(0);
  return !out.view().empty();
}

bool make_absolute(At path, Scratch& out) {
  if (path.path == nullptr) return false;
  if (Scratch real; path.path[0] != '/') {
    if (!path_of_descriptor(path.dir, real)) return false;
    if (!path_for_job(real.view(), out) && !out.append(real.view())) return false;
  }
  if (!out.append(out.view().size() > 1 && path.path[0] != '\0' ? "/" : "") || !out.append(path.path)) out.cut_to(0);
  return !out.view().empty();
}

bool make_canonical(At path, Scratch& out) {
  constexpr int kMostComponents = 10;
  if (path.path == nullptr || path.dir != AT_FDCWD) return false;
  const bool is_absolute = path.path[0] == '/';
  if (!is_absolute && !path_of_descriptor(AT_FDCWD, out)) return false;
  if (out.view() == "/") out.cut_to(0);
  Text<256> walked{is_absolute ? "" : "."};
  std::string_view rest = path.path;
  for (int count = 0; count < kMostComponents; ++count) {
    const std::string_view name = take_component(rest);
    if (name.empty()) return !out.view().empty();
    if (name == ".") continue;
    char first = 0;
    if (name == ".." || (walked << "/" << name).overflowed() ||
        sys::readlink(AT_FDCWD, walked.c_str(), &first, 1) != -EINVAL || !out.append("/") || !out.append(name))
      break;
  }
  out.cut_to(0);
  return false;
}

void note_path_call(const Outcome& outcome, PathCall::Kind kind, At path, At target) {
  const int error = outcome.result < 0 ? errno : 0;
  if (error == EFAULT || error == ENOSYS || error == EBADF || path.path == nullptr) return;
  // A call with an empty path is about its descriptor, which has a path worth recording only as it gains a name.
  const bool by_descriptor = path.path[0] == '\0';
  if (by_descriptor && kind != PathCall::link && kind != PathCall::list) return;
  Scratch first;
  Scratch second;
  // The kernel may have given up before it looked at the second path.
  const bool has_target = target.path != nullptr && error == 0;
  if (has_target && kind == PathCall::symlink) second.append(target.path);
  const auto through_proc = descriptor_path(path.dir);
  if (by_descriptor && kind == PathCall::link) path = here(through_proc.c_str());
  if (!make_absolute(path, first) || (has_target && kind != PathCall::symlink && !make_absolute(target, second))) {
    if (error == 0) ++channel().lost;
    return;
  }
  send({.kind = Message::path_call,
        .call = kind,
        .time = outcome.start,
        .duration = outcome.duration,
        .value = static_cast<uint32_t>(error)},
       {first.view(), second.view()});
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
