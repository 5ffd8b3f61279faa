#include "intercept/libc/announcing.h"

#include "bpf/marks.h"

namespace sea::preload {
namespace {

static_assert(kOwnCallMark == sys::kOwnCallMark);

// False, with `out` empty, if the descriptor has no path.
bool kernel_path_of(int fd, PathText& out) {
  const long size = fd == AT_FDCWD ? sys::call(SYS_getcwd, out.data(), PathText::capacity()) - 1
                                   : sys::readlink(AT_FDCWD, descriptor_path(fd).c_str(), out.data(), PATH_MAX - 1);
  out.resize(size > 0 && out.data()[0] == '/' ? size : 0);
  return out.size() > 0;
}

// False unless the descriptor is of a local file or a placeholder that has a name.
bool name_in_view(view::Table& run, int fd, PathText& real, PathText& out) {
  return kernel_path_of(fd, real) && view::path_in_view(run, real.view(), out) && !out.overflowed();
}

// Null if it cannot be had. It asks nothing of the base.
const char* absolute_in_view(view::Table& run, At path, PathText& out) {
  if (path.path == nullptr || path.path[0] == '/') return path.path;
  const Pooled<PathText> real;
  if (!name_in_view(run, path.dir, *real, out)) out.clear(), out << real->view();
  if (out.size() == 0) return nullptr;
  if (path.path[0] != '\0') out << "/" << path.path;
  return out.overflowed() ? nullptr : out.c_str();
}

// Unlike access(), does not count as the job's having found the name missing.
bool is_name_free(view::Table& run, At path) {
  const view::Location at{run, path, view::Follow::yes};
  if (at.error != 0) return false;
  if (at.managed) return at.node.kind == view::Kind::none;
  return sys::call(SYS_faccessat, at.for_kernel().dir, at.for_kernel().path, F_OK) == -ENOENT;
}

}  // namespace

[[gnu::cold]] CallStart before_announced(view::Table& run, const JobCall& call) {
  return {sys::now(), call.number == SYS_openat && (call.flags & O_CREAT) != 0 &&
                          ((call.flags & O_EXCL) != 0 || is_name_free(run, call.path))};
}

[[gnu::cold]] void announce(view::Table& run, const JobCall& call, CallStart start, long result) {
  const bool opens = call.number == SYS_openat;
  const Pooled<PathText> first;
  const Pooled<PathText> second;
  const At subject = call.number == SYS_chdir && result == 0 ? here("") : call.path;
  const bool is_named = opens && result >= 0 && name_in_view(run, static_cast<int>(result), *second, *first);
  const char* path = is_named ? first->c_str() : absolute_in_view(run, subject, *first);
  const char* target = call.number == SYS_symlinkat ? call.target.path : absolute_in_view(run, call.target, *second);
  const auto flags = static_cast<uint32_t>(opens ? (call.flags & ~O_EXCL) | (start.creates ? O_EXCL : 0) : call.flags);
  sys::call(SYS_getpid, call.number << 32 | flags, path, result >= 0 ? target : nullptr, result, start.time,
            kAnnouncementMark);
}

// These two are for the library of `sea trace`, which sees the job's calls before this one does.

SEA_EXPORT bool sea_run_lacks(int dir, const char* path) {
  return in_run() ? is_name_free(*current_run(), {dir, path}) : sys::call(SYS_faccessat, dir, path, F_OK) == -ENOENT;
}

// As readlink does, gives the job's path for one in a tier. Zero for any other.
SEA_EXPORT long sea_run_path(const char* real, size_t real_size, char* out, size_t room) {
  if (!in_run() || !view::is_in_a_tier(*current_run(), {real, real_size})) return 0;
  const Pooled<PathText> path;
  if (!view::path_in_view(*current_run(), {real, real_size}, *path) || path->overflowed()) return 0;
  std::memcpy(out, path->c_str(), std::min(room, path->size()));
  return static_cast<long>(std::min(room, path->size()));
}

}  // namespace sea::preload
