// Questions about a file system, which the base answers for local files too.
#include <sys/statvfs.h>

#include "intercept/libc/calls.h"
#include "view/operations/attributes.h"
#include "view/resolve/base_path.h"

namespace sea::preload {
namespace {

using Question = FunctionRef<long(const char*)>;

long ask_base(view::Table& table, view::Handle<view::Entry> entry, Question question) {
  view::BasePath path{table, view::nearest_on_base(table, entry)};
  return path.error() != 0 ? path.error() : question(path.whole());
}

Handled ask_about_path(const char* path, Question question) {
  return route(
      {SYS_statfs, here(path)}, view::Follow::yes,
      [&](view::Location& at) {
        if (at.is_remote()) return view::Result{ask_base(at.table, at.parent, question)};
        return at.node.local ? ask_base(at.table, at.node.entry, question) : view::inspect_whole(at, question);
      },
      [&](At outside) { return question(outside.path); });
}

Handled ask_about_descriptor(int fd, Question question) {
  view::Table* run = current_run();
  const auto entry = run != nullptr && fd >= 0 ? view::entry_of_descriptor(*run, fd) : view::Handle<view::Entry>{};
  if (!entry) return std::nullopt;
  return ask_base(*run, entry, question);
}

// libc works these out from statfs, so it is asked, but about a path on the base.
auto libc_statvfs(struct statvfs* status) {
  return [status](const char* path) -> long { return call_next<"statvfs">(path, status) == 0 ? 0 : -errno; };
}

// pathconf may return -1 without failing, so its answer is kept apart.
struct Limit {
  int name;
  long value = -1;
  long operator()(const char* path) {
    value = call_next<"pathconf", long>(path, name);
    return 0;
  }
};

}  // namespace

Handled calls::statfs(const char* path, struct statfs* status) {
  return ask_about_path(path, [&](const char* real) { return sys::call(SYS_statfs, real, status); });
}
Handled calls::fstatfs(int fd, struct statfs* status) {
  return ask_about_descriptor(fd, [&](const char* real) { return sys::call(SYS_statfs, real, status); });
}

SEA_WRAP(int, statfs, (const char* path, struct statfs* status)) {
  return or_next<"statfs">(calls::statfs(path, status), path, status);
}
SEA_ALIAS(statfs64, statfs);
SEA_ALIAS(__statfs, statfs);
SEA_WRAP(int, fstatfs, (int fd, struct statfs* status)) {
  return or_next<"fstatfs">(calls::fstatfs(fd, status), fd, status);
}
SEA_ALIAS(fstatfs64, fstatfs);

SEA_WRAP(int, statvfs, (const char* path, struct statvfs* status)) {
  return or_next<"statvfs">(ask_about_path(path, libc_statvfs(status)), path, status);
}
SEA_ALIAS(statvfs64, statvfs);
SEA_WRAP(int, fstatvfs, (int fd, struct statvfs* status)) {
  return or_next<"fstatvfs">(ask_about_descriptor(fd, libc_statvfs(status)), fd, status);
}
SEA_ALIAS(fstatvfs64, fstatvfs);

SEA_WRAP(long, pathconf, (const char* path, int name)) {
  Limit limit{name};
  const Handled result = ask_about_path(path, [&](const char* real) { return limit(real); });
  return result == 0 ? limit.value : or_next<"pathconf", long>(result, path, name);
}
SEA_WRAP(long, fpathconf, (int fd, int name)) {
  Limit limit{name};
  const Handled result = ask_about_descriptor(fd, [&](const char* real) { return limit(real); });
  return result == 0 ? limit.value : or_next<"fpathconf", long>(result, fd, name);
}

}  // namespace sea::preload
