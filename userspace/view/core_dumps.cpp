#include "view/core_dumps.h"

#include <dirent.h>
#include <elf.h>
#include <sys/file.h>

#include "table/walk.h"
#include "view/operations/create.h"
#include "view/operations/names.h"
#include "view/resolve/base_path.h"

namespace sea::view {
namespace {

// Calls `visit` with the path of each name in a directory of a tier.
void for_each_path_in(const PathText& directory, FunctionRef<void(const PathText&)> visit) {
  const Fd list{sys::open(AT_FDCWD, directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  const Pooled<std::array<char, 4096>> records;
  const Pooled<PathText> path;
  for (long size = 0; (size = sys::call(SYS_getdents64, list.get(), records->data(), records->size())) > 0;) {
    for (long at = 0; at < size;) {
      const auto& record = *reinterpret_cast<const dirent64*>(records->data() + at);
      at += record.d_reclen;
      const std::string_view name = record.d_name;
      path->clear();
      if (name != "." && name != "..") visit(*path << directory.view() << "/" << name);
    }
  }
}

// The dump becomes a local file. If that fails it stays where it is, and is saved when the run ends.
void adopt_core_dump(Table& table, const PathText& placeholder, const PathText& dump) {
  const Fd file{sys::open(AT_FDCWD, dump.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
  if (!is_core_dump(file.get())) return;
  // A process whose own child has crashed may be adopting it too.
  sys::call(SYS_flock, file.get(), LOCK_EX);
  struct stat opened {};
  struct stat named {};
  const Pooled<PathText> path;
  if (sys::fstat(file.get(), opened) == 0 && sys::stat(AT_FDCWD, dump.c_str(), named) == 0 &&
      opened.st_ino == named.st_ino && named.st_nlink == 1 && path_in_view(table, placeholder.view(), *path)) {
    *path << "/" << last_component(dump.view());
    const long result = with_location(table, {AT_FDCWD, path->c_str()}, Follow::never, [&](Location& at) -> Result {
      if (!at.managed || path->overflowed()) return -ENOENT;
      if (at.node.kind != Kind::none) {  // the kernel removes an earlier dump
        const Result error = remove_file(at);
        return error != 0 ? error : kRetry;
      }
      return create_local(at, {.kind = Kind::file, .existing_tier = 0}, [&](const char* place) {
        return sys::call(SYS_linkat, AT_FDCWD, dump.c_str(), AT_FDCWD, place, 0);
      });
    });
    if (result == 0) sys::unlink(AT_FDCWD, dump.c_str());
  }
  sys::call(SYS_flock, file.get(), LOCK_UN);
}

// A listing does not show that the base has a new file under a name that the job has removed. Only a look at it does.
void look_at_removed_dumps(Table& table) {
  std::array<Handle<Entry>, 64> removed;
  size_t count = 0;
  {
    Transaction tx{table};
    walk(tx, {}, [&](Ref<Entry> ref) {
      if (count < removed.size() && tx[ref].state.is_tombstone() &&
          tx[tx[ref].name].find("core") != std::string_view::npos)
        removed[count++] = table.handle(ref);
    });
  }
  while (count > 0) {
    const BasePath path{table, removed[--count]};
    if (path.error() == 0) const Location looked_up{table, path.at(), Follow::never, true};
  }
}

}  // namespace

bool is_core_dump(int fd) {
  Elf64_Ehdr header{};  // the type is at the same place in a 32-bit one
  return sys::call(SYS_pread64, fd, &header, sizeof header, 0) == sizeof header &&
         std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_CORE;
}

void notice_core_dumps(Table& table) {
  {
    Transaction tx{table};
    tx.edit_state().distrust_before = tx.now();  // for a dump in a directory of the base
  }
  look_at_removed_dumps(table);
  const Pooled<PathText> placeholders;
  for_each_path_in(*placeholders << table.directory() << kPlaceholdersName, [&](const PathText& placeholder) {
    for_each_path_in(placeholder, [&](const PathText& stray) { adopt_core_dump(table, placeholder, stray); });
  });
}

}  // namespace sea::view
