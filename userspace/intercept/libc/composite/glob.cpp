// glob. libc still does the matching, and reads the file system through the hooks of GLOB_ALTDIRFUNC.
#include <dirent.h>
#include <glob.h>
#include <sys/stat.h>

#include "intercept/common/symbols.h"

namespace sea::preload::composite {
namespace {

using OnError = int(const char*, int);
using Glob = int(const char*, int, OnError*, glob_t*);

Glob* current_glob() { return next<"glob", Glob, "GLIBC_2.27">(); }
Glob* first_glob() { return next<"glob", Glob, SEA_FIRST_GLIBC>(); }

bool needs_hooks(int flags, const glob_t* found) {
  return in_run() && (flags & GLOB_ALTDIRFUNC) == 0 && found != nullptr;
}

// Works on the caller's glob_t and not on a copy, so that its list stays valid if on_error never returns.
int glob_with_hooks(const char* pattern, int flags, OnError* on_error, glob_t& found) {
  const glob_t before = found;
  found.gl_opendir = [](const char* path) -> void* { return ::opendir(path); };
  found.gl_readdir = [](void* stream) { return ::readdir(static_cast<DIR*>(stream)); };
  found.gl_closedir = [](void* stream) { ::closedir(static_cast<DIR*>(stream)); };
  found.gl_stat = [](const char* path, struct stat* status) { return ::stat(path, status); };
  found.gl_lstat = [](const char* path, struct stat* status) { return ::lstat(path, status); };
  found.gl_flags &= ~GLOB_ALTDIRFUNC;

  const int result = current_glob()(pattern, flags | GLOB_ALTDIRFUNC, on_error, &found);

  // libc stores the flags only on some outcomes, and our flag shows whether it did.
  const bool stored_flags = (found.gl_flags & GLOB_ALTDIRFUNC) != 0;
  found.gl_flags = stored_flags ? found.gl_flags & ~GLOB_ALTDIRFUNC : before.gl_flags;
  found.gl_opendir = before.gl_opendir;
  found.gl_readdir = before.gl_readdir;
  found.gl_closedir = before.gl_closedir;
  found.gl_stat = before.gl_stat;
  found.gl_lstat = before.gl_lstat;
  return result;
}

}  // namespace

SEA_EXPORT int sea_versioned_glob(const char* pattern, int flags, OnError* on_error, glob_t* found) {
  if (!needs_hooks(flags, found)) return current_glob()(pattern, flags, on_error, found);
  return glob_with_hooks(pattern, flags, on_error, *found);
}
SEA_ALIAS(sea_versioned_glob64, sea_versioned_glob);
SEA_VERSION(glob, "glob@@GLIBC_2.27");
SEA_VERSION(glob64, "glob64@@GLIBC_2.27");

// Given hooks, the first version never calls gl_lstat, so it would miss a dangling link that a pattern names
// literally. Without hooks it finds the link in glibc 2.36 and later, and in RHEL 8's 2.28, so the current one serves.
SEA_EXPORT int sea_versioned_first_glob(const char* pattern, int flags, OnError* on_error, glob_t* found) {
  if (!needs_hooks(flags, found)) return first_glob()(pattern, flags, on_error, found);
  return glob_with_hooks(pattern, flags, on_error, *found);
}
SEA_ALIAS(sea_versioned_first_glob64, sea_versioned_first_glob);
SEA_VERSION(first_glob, "glob@" SEA_FIRST_GLIBC);
SEA_VERSION(first_glob64, "glob64@" SEA_FIRST_GLIBC);

}  // namespace sea::preload::composite
