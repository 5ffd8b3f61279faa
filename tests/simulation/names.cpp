// The kernel's calls on paths. Each checks for errors in Linux's order, which the view is compared with.
#include <cstdio>

#include "kernel.h"

namespace sea::simulation {
namespace {

int check_changeable(const Inode& directory) {
  return directory.links == 0 ? -ENOENT : directory.allows(S_IWUSR | S_IXUSR) ? 0 : -EACCES;
}

bool is_at_or_above(const Inode* ancestor, const Inode* directory) {
  while (directory != nullptr && directory != ancestor) directory = directory->parent;
  return directory != nullptr;
}

}  // namespace

Inode& Kernel::make_inode(Device device, mode_t mode) {
  Inode& inode = inodes_.emplace_back();
  inode.device = device;
  inode.mode = mode;
  inode.number = inodes_.size();
  if (std::vector<ino_t>& numbers = free_numbers_[device]; !numbers.empty()) {
    inode.number = numbers.back();
    inode.number_is_reused = true;
    numbers.pop_back();
  }
  inode.atime = inode.mtime = inode.ctime = wall_time();
  inode.made_at = scheduler.now();
  return inode;
}

void Kernel::release_if_unused(Inode& inode) {
  if (machine_.reuses_inodes && inode.links == 0 && inode.descriptors == 0)
    free_numbers_[inode.device].push_back(inode.number);
}

void Kernel::note_change(Inode& inode) {
  inode.ctime = wall_time();
  base_changed_ |= inode.device == Device::base;
  scheduler.note_progress();
}

// Only the mover's names wait for a sync. One that the job makes itself is as safe as it is without Sea, where a
// journal keeps it in order with the directories above.
void Kernel::set_name(Inode& directory, const std::string& name, Inode* inode) {
  Name& entry = directory.names[name];
  Inode* const old = entry.inode;
  if (process().actor == Actor::mover) {
    entry.earlier.push_back(old);
    directory.unsynced_names = true;
  } else {
    entry.earlier.clear();
    for (Inode* above = &directory; above->parent != nullptr; above = above->parent)
      above->parent->names.at(above->name).earlier.clear();
  }
  entry.inode = inode;
  if (inode != nullptr) {
    ++inode->links;
    inode->parent = &directory;
    inode->name = name;
    note_change(*inode);
  } else {
    directory.names.erase(name);
  }
  if (old != nullptr) {
    --old->links;
    note_change(*old);
    release_if_unused(*old);
  }
  note_change(directory);
  directory.mtime = directory.ctime;
}

Kernel::Place Kernel::walk(Inode* directory, std::string_view path, bool follow, int& links) {
  constexpr int kMostLinks = 40;
  Place place{.inode = path.starts_with('/') ? root_ : directory};
  for (std::string_view name = take_component(path); !name.empty(); name = take_component(path)) {
    if (const int error = place.error_if_absent()) return {error};
    Inode& at = *place.inode;
    if (!at.is_directory()) return {-ENOTDIR};
    if (!at.allows(S_IXUSR)) return {-EACCES};
    place = {0, &at, std::string{name}, name == "." ? &at : name == ".." ? at.parent : at.find(name)};
    if (place.inode == nullptr || !place.inode->is_symlink() || (path.empty() && !follow)) continue;
    if (++links > kMostLinks) return {-ELOOP};
    place = place.inode->leads_to != nullptr ? Place{.inode = place.inode->leads_to}
                                             : walk(&at, place.inode->contents.text(), true, links);
  }
  return place;
}

Kernel::Place Kernel::resolve(At at, int flags) {
  constexpr std::string_view kOwnDescriptors = "/proc/self/fd/";
  std::string_view path = at.path != nullptr ? at.path : "";
  if (path.empty() && at.path != nullptr && (flags & AT_EMPTY_PATH) == 0) return {-ENOENT};
  if (path.starts_with(kOwnDescriptors)) {
    path.remove_prefix(kOwnDescriptors.size());
    at.dir = static_cast<int>(take_number(path));
    if (inode_of(at.dir) == nullptr) return {-ENOENT};
    if (!path.empty()) path.remove_prefix(1);
  } else if (proc_is_stale_ && path.starts_with("/proc")) {
    rebuild_proc();
  }
  Inode* const start = at.dir == AT_FDCWD || path.starts_with('/') ? root_ : inode_of(at.dir);
  int links = 0;
  return start != nullptr ? walk(start, path, (flags & AT_SYMLINK_NOFOLLOW) == 0, links) : Place{-EBADF};
}

long Kernel::create(const Place& place, mode_t mode, std::string_view contents) {
  if (place.error != 0 || place.inode != nullptr) return place.error != 0 ? place.error : -EEXIST;
  if (const int error = check_changeable(*place.directory)) return error;
  Inode& inode = make_inode(place.directory->device, S_ISLNK(mode) ? mode : mode & ~process().umask);
  inode.maker = process().actor;
  inode.contents.write(0, contents);
  inode.durable = contents;
  set_name(*place.directory, place.name, &inode);
  return 0;
}

long Kernel::link(At from, At to, int flags) {
  const Place source = resolve(from, (flags & AT_SYMLINK_FOLLOW) != 0 ? flags : flags | AT_SYMLINK_NOFOLLOW);
  if (const int error = source.error_if_absent()) return error;
  const Place target = resolve(to, AT_SYMLINK_NOFOLLOW);
  if (target.error != 0 || target.inode != nullptr) return target.error != 0 ? target.error : -EEXIST;
  if (source.inode->device != target.directory->device) return -EXDEV;
  if (const int error = check_changeable(*target.directory)) return error;
  if (source.inode->is_directory()) return -EPERM;
  set_name(*target.directory, target.name, source.inode);
  return 0;
}

long Kernel::unlink(At at, int flags) {
  const Place place = resolve(at, AT_SYMLINK_NOFOLLOW);
  if (const int error = place.error_if_absent()) return error;
  if (const int error = check_changeable(*place.directory)) return error;
  if (place.inode->is_directory() != (flags == AT_REMOVEDIR)) return flags == AT_REMOVEDIR ? -ENOTDIR : -EISDIR;
  if (!place.inode->names.empty()) return -ENOTEMPTY;
  if (place.inode->device == Device::base) hooks_.before_unlink(*place.inode, place.name);
  set_name(*place.directory, place.name, nullptr);
  return 0;
}

long Kernel::rename(At from, At to, unsigned flags) {
  if (flags != 0 && flags != RENAME_NOREPLACE) return -EINVAL;
  const Place source = resolve(from, AT_SYMLINK_NOFOLLOW);
  const Place target = resolve(to, AT_SYMLINK_NOFOLLOW);
  if (source.error != 0 || target.error != 0) return source.error != 0 ? source.error : target.error;
  if (source.directory->device != target.directory->device) return -EXDEV;
  if (source.inode == nullptr) return -ENOENT;
  if (flags == RENAME_NOREPLACE && target.inode != nullptr) return -EEXIST;
  if (is_at_or_above(source.inode, target.directory)) return -EINVAL;
  if (is_at_or_above(target.inode, source.directory)) return -ENOTEMPTY;
  if (source.inode == target.inode) return 0;
  if (const int error = check_changeable(*source.directory)) return error;
  if (const int error = check_changeable(*target.directory)) return error;
  const bool is_directory = source.inode->is_directory();
  if (target.inode != nullptr && target.inode->is_directory() != is_directory) return is_directory ? -ENOTDIR : -EISDIR;
  if (is_directory && source.directory != target.directory && !source.inode->allows(S_IWUSR)) return -EACCES;
  if (target.inode != nullptr && !target.inode->names.empty()) return -ENOTEMPTY;
  if (target.inode != nullptr && target.inode->device == Device::base) hooks_.before_replacement(*target.inode);
  set_name(*target.directory, target.name, source.inode);
  set_name(*source.directory, source.name, nullptr);
  return 0;
}

long Kernel::stat(At at, struct stat* status, int flags) {
  const Place place = resolve(at, flags);
  if (const int error = place.error_if_absent()) return error;
  place.inode->seen_by_mover |= process().actor == Actor::mover;
  *status = place.inode->status();
  return 0;
}

long Kernel::read_link(At at, char* out, size_t size) {
  const Place place = resolve(at, AT_SYMLINK_NOFOLLOW);
  if (const int error = place.error_if_absent()) return error;
  const Inode* const target = place.directory == nullptr ? place.inode : place.inode->leads_to;
  if (target != nullptr) return static_cast<long>(target->path().copy(out, size));
  return place.inode->is_symlink() ? static_cast<long>(place.inode->contents.read(0, out, size)) : -EINVAL;
}

long Kernel::access(At at, int how) {
  const Place place = resolve(at, 0);
  if (const int error = place.error_if_absent()) return error;
  return place.inode->allows(how << 6) ? 0 : -EACCES;
}

long Kernel::chmod(At at, mode_t mode) {
  const Place place = resolve(at, 0);
  if (const int error = place.error_if_absent()) return error;
  place.inode->mode = (place.inode->mode & S_IFMT) | (mode & 07777);
  note_change(*place.inode);
  return 0;
}

long Kernel::set_times(At at, const timespec* times, int flags) {
  const Place place = resolve(at, flags);
  if (const int error = place.error_if_absent()) return error;
  for (const size_t index : {0, 1}) {
    if (times != nullptr && times[index].tv_nsec == UTIME_OMIT) continue;
    const bool is_now = times == nullptr || times[index].tv_nsec == UTIME_NOW;
    (index == 0 ? place.inode->atime : place.inode->mtime) = is_now ? wall_time() : to_nanoseconds(times[index]);
  }
  note_change(*place.inode);
  return 0;
}

}  // namespace sea::simulation
