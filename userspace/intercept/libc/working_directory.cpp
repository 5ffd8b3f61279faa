// The working directory is the kernel's own: the base's directory, or a placeholder for one that the base lacks.
// The view remembers it only for a moment, and is told of each change.
#include <cstdlib>

#include "intercept/libc/calls.h"
#include "view/operations/attributes.h"
#include "view/operations/create.h"
#include "view/resolve/mount.h"

namespace sea::preload {
namespace {

using view::Entry;
using view::Ref;

std::string_view shown_name(const view::Table& table, Ref<Entry> entry) {
  return table[!table[entry].parent && view::has_mount(table) ? table.settings().mount : table[entry].name];
}

// Unlike path_of, has no limit but the buffer's. Returns the size needed, with the final zero.
size_t write_path(const view::Table& table, Ref<Entry> directory, char* buffer, size_t room) {
  size_t size = 0;
  int steps = 0;
  for (Ref<Entry> at = directory; at && steps < view::kLongestChain; at = table[at].parent, ++steps)
    size += shown_name(table, at).size() + 1;
  if (size > room) return size;
  size_t end = size;
  for (Ref<Entry> at = directory; at && shown_name(table, at).size() < end; at = table[at].parent) {
    const std::string_view name = shown_name(table, at);
    buffer[end - 1] = end == size ? '\0' : '/';
    end -= name.size() + 1;
    std::copy(name.begin(), name.end(), buffer + end);
  }
  return size;
}

// For a directory that the view does not manage, such as another file system's below the base.
Handled shown_kernel_path(const view::Table& table, char* buffer, size_t room) {
  const Pooled<PathText> path;
  path->resize(std::max(sys::call(SYS_getcwd, path->data(), PathText::capacity()) - 1, 0L));
  if (!view::show_in_mount(table, *path)) return std::nullopt;
  if (path->size() < room) std::memcpy(buffer, path->c_str(), path->size() + 1);
  return static_cast<long>(path->size() + 1);
}

// Returns the size needed, which may be more than there is.
Handled working_directory(char* buffer, size_t room) {
  view::Table* run = current_run();
  if (run == nullptr) return std::nullopt;
  const auto write = [&](view::Handle<Entry> directory) {
    return run->read([&] {
      return run->alive(directory) ? static_cast<long>(write_path(*run, directory.ref, buffer, room)) : -ENOENT;
    });
  };
  if (const auto directory = view::placeholder_entry(*run, AT_FDCWD)) return write(directory);
  // The kernel's answer is right unless the job has removed the directory, and the base has yet to.
  view::Location at{*run, {AT_FDCWD, "./"}, view::Follow::yes};
  if (at.error == -ENOENT || at.error == view::kRecheck) return -ENOENT;
  if (!view::has_mount(*run)) return std::nullopt;
  return at.managed && at.error == 0 ? write(at.node.entry) : shown_kernel_path(*run, buffer, room);
}

int after_moving(int result) {
  view::forget_working_directory();
  return result;
}

char* fail(long error) {
  errno = static_cast<int>(-error);
  return nullptr;
}

}  // namespace

Handled calls::chdir(At path) {
  const auto enter = [](const char* real) { return sys::call(SYS_chdir, real); };
  const Handled result = route(
      {SYS_chdir, path}, view::Follow::yes,
      [&](view::Location& at) -> view::Result {
        if (at.node.kind != view::Kind::directory) return at.node.kind == view::Kind::none ? -ENOENT : -ENOTDIR;
        const bool shut = at.table.read([&] {
          const view::Directory& directory = view::directory_of(at.table, at.node.entry.ref);
          return directory.base_mode.is_widened() && !directory.searchable;
        });
        // A container can have one directory at several paths, and only the kernel remembers by which it was entered.
        const view::Container* container = view::own_container();
        if (at.node.in_tier && container != nullptr && container->has_other_paths &&
            view::require_on_base(at.table, at.node.entry) == 0)
          return view::kRecheck;
        return shut ? -EACCES : view::inspect_whole(at, enter);
      },
      [&](At outside) { return enter(outside.path); });
  view::forget_working_directory();
  return result;
}

Handled calls::getcwd(char* buffer, size_t size) {
  const Handled needed = working_directory(buffer, size);
  return needed && *needed > 0 && static_cast<size_t>(*needed) > size ? -ERANGE : needed;
}

SEA_WRAP(int, chdir, (const char* path)) { return after_moving(or_next<"chdir">(calls::chdir(here(path)), path)); }
SEA_WRAP(int, fchdir, (int fd)) { return after_moving(call_next<"fchdir">(fd)); }
SEA_WRAP(int, daemon, (int stay, int keep_streams)) { return after_moving(call_next<"daemon">(stay, keep_streams)); }

SEA_WRAP(char*, getcwd, (char* buffer, size_t size)) {
  const Handled handled =
      buffer != nullptr && size == 0 ? std::nullopt : working_directory(buffer, buffer != nullptr ? size : 0);
  if (!handled) return call_next<"getcwd", char*>(buffer, size);
  const long needed = *handled;
  if (needed < 0) return fail(needed);
  if (size != 0 && static_cast<size_t>(needed) > size) return fail(-ERANGE);
  if (buffer != nullptr) return buffer;
  size = size != 0 ? size : needed + NAME_MAX;  // a rename may lengthen it meanwhile
  buffer = static_cast<char*>(malloc(size));
  if (buffer == nullptr || sea_wrap_getcwd(buffer, size) != nullptr) return buffer;
  const int error = errno;
  free(buffer);
  return fail(-error);
}

SEA_WRAP(char*, __getcwd_chk, (char* buffer, size_t size, size_t room)) {
  return size > room ? next<"__getcwd_chk", char*(char*, size_t, size_t)>()(buffer, size, room)
                     : sea_wrap_getcwd(buffer, size);
}

}  // namespace sea::preload
