// The kernel's calls on open files.
#include <dirent.h>
#include <unistd.h>

#include <cstring>

#include "kernel.h"

namespace sea::simulation {
namespace {

bool writes(int flags) { return (flags & O_ACCMODE) != O_RDONLY; }
bool is_path_only(int flags) { return (flags & O_PATH) != 0; }

}  // namespace

OpenFile* Kernel::file(int fd) const {
  const auto found = process().files.find(fd);
  return found != process().files.end() ? &found->second : nullptr;
}

Inode* Kernel::inode_of(int fd) const {
  const OpenFile* opened = file(fd);
  return opened != nullptr ? opened->inode : nullptr;
}

int Kernel::install(OpenFile opened) {
  int fd = 3;
  while (process().files.contains(fd)) ++fd;
  if (Inode* inode = opened.inode) {
    ++inode->descriptors;
    inode->opens += is_path_only(opened.flags) ? 0 : 1;
    inode->writers += writes(opened.flags) ? 1 : 0;
    proc_is_stale_ |= inode->device != Device::root;
  }
  process().files.emplace(fd, std::move(opened));
  return fd;
}

void Kernel::release(OpenFile& opened) {
  Inode* const inode = opened.inode;
  if (inode == nullptr) return;
  --inode->descriptors;
  inode->opens -= is_path_only(opened.flags) ? 0 : 1;
  inode->writers -= writes(opened.flags) ? 1 : 0;
  proc_is_stale_ |= inode->device != Device::root;
  if (opened.has_lease) {
    inode->lease = F_UNLCK;
    scheduler.wake(inode);
  }
  release_if_unused(*inode);
}

long Kernel::open(At at, int flags, mode_t mode) {
  if ((flags & O_TMPFILE) == O_TMPFILE) return -EOPNOTSUPP;
  if (std::string_view{at.path} == "/proc") {
    for (const Process& other : processes_) has_hidden_holders |= other.actor == Actor::job && !other.files.empty();
  }
  const bool exclusive = (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
  const Place place = resolve(at, exclusive || (flags & O_NOFOLLOW) != 0 ? AT_SYMLINK_NOFOLLOW : 0);
  Inode* inode = place.inode;
  if (exclusive || (inode == nullptr && (flags & O_CREAT) != 0)) {
    if (const long error = create(place, S_IFREG | (mode & 07777))) return error;
    return install({place.directory->find(place.name), flags});
  }
  if (const int error = place.error_if_absent()) return error;
  if ((flags & O_DIRECTORY) != 0 && !inode->is_directory()) return -ENOTDIR;
  if (is_path_only(flags)) return install({inode, O_PATH});
  if (inode->is_symlink()) return -ELOOP;
  if (inode->is_directory() && (writes(flags) || (flags & O_CREAT) != 0)) return -EISDIR;
  if (!inode->allows(((flags & O_ACCMODE) != O_WRONLY ? S_IRUSR : 0) | (writes(flags) ? S_IWUSR : 0))) return -EACCES;
  const auto is_leased = [&] { return inode->lease == F_WRLCK || (inode->lease == F_RDLCK && writes(flags)); };
  if (is_leased() && (flags & O_NONBLOCK) != 0) return -EWOULDBLOCK;
  const int fd = install({inode, flags});
  while (is_leased()) scheduler.wait(inode);
  if ((flags & O_TRUNC) != 0) truncate(inode, 0);
  return fd;
}

long Kernel::close(int fd) {
  if (file(fd) == nullptr) return -EBADF;
  release(*file(fd));
  process().files.erase(fd);
  return 0;
}

long Kernel::read(int fd, char* out, size_t size, std::optional<size_t> offset) {
  OpenFile* opened = file(fd);
  if (opened == nullptr || is_path_only(opened->flags) || (opened->flags & O_ACCMODE) == O_WRONLY) return -EBADF;
  if (opened->counter != nullptr) {
    opened->offset = *opened->counter;
    return static_cast<long>(size);
  }
  if (opened->inode->is_directory()) return -EISDIR;
  const size_t got = opened->inode->contents.read(offset.value_or(opened->offset), out, size);
  if (!offset) opened->offset += got;
  return static_cast<long>(got);
}

long Kernel::write(int fd, std::string_view bytes, std::optional<size_t> offset) {
  OpenFile* opened = file(fd);
  if (opened == nullptr || !writes(opened->flags)) return -EBADF;
  Inode& inode = *opened->inode;
  const size_t start = (opened->flags & O_APPEND) != 0 ? inode.contents.size() : offset.value_or(opened->offset);
  inode.contents.write(start, bytes);
  if (inode.lost_writes) inode.rewritten.emplace_back(start, bytes);
  inode.is_updated |= process().actor == Actor::mover && (opened->flags & (O_APPEND | O_RDWR)) != 0;
  inode.is_extended |= process().actor == Actor::mover && (opened->flags & O_CREAT) == 0;
  if (!offset) opened->offset = start + bytes.size();
  inode.written_by_job |= process().actor == Actor::job;
  note_change(inode);
  inode.mtime = inode.ctime;
  return static_cast<long>(bytes.size());
}

long Kernel::truncate(Inode* inode, size_t size) {
  if (inode == nullptr) return -EBADF;
  if (inode->device == Device::base && size < inode->contents.size()) hooks_.before_truncation(*inode);
  inode->contents.resize(size);
  if (size < inode->durable.size()) inode->durable.resize(size);
  if (inode->durable == inode->contents.text()) inode->lost_writes = false;
  inode->written_by_job |= process().actor == Actor::job;
  note_change(*inode);
  inode->mtime = inode->ctime;
  return 0;
}

// Files have no holes.
long Kernel::seek(int fd, size_t offset, int whence) {
  OpenFile* opened = file(fd);
  if (opened == nullptr) return -EBADF;
  const size_t size = opened->inode->contents.size();
  if ((whence == SEEK_DATA || whence == SEEK_HOLE) && offset >= size) return -ENXIO;
  opened->offset = whence == SEEK_HOLE ? size
                                       : offset + (whence == SEEK_CUR   ? opened->offset
                                                   : whence == SEEK_END ? size
                                                                        : 0);
  return static_cast<long>(opened->offset);
}

long Kernel::sync(Inode* inode) {
  if (inode == nullptr) return -EBADF;
  if (inode->device != Device::base) return 0;
  for (const auto& [start, bytes] : std::exchange(inode->rewritten, {})) {
    inode->durable.resize(std::max(inode->durable.size(), start + bytes.size()));
    inode->durable.replace(start, bytes.size(), bytes);
  }
  inode->durable.resize(std::min(inode->durable.size(), inode->contents.size()));
  inode->lost_writes &= inode->durable != inode->contents.text();
  if (!inode->lost_writes) inode->durable = inode->contents.text();
  for (auto& name : inode->names) name.second.earlier.clear();
  inode->unsynced_names = false;
  base_changed_ = true;
  return 0;
}

long Kernel::control(int fd, int command, int argument) {
  OpenFile* opened = file(fd);
  if (opened == nullptr) return -EBADF;
  if (command == F_GETFL) return opened->flags;
  if (command == F_SETFL) return opened->flags = (opened->flags & ~O_APPEND) | (argument & O_APPEND), 0;
  if (command == F_OFD_SETLK) return 0;
  if (command != F_SETLEASE) scheduler.stop("the simulated kernel lacks fcntl " + std::to_string(command));
  if (!machine_.has_leases) return -EINVAL;
  Inode& inode = *opened->inode;
  if (argument == F_UNLCK && !opened->has_lease) return -EAGAIN;
  has_hidden_holders |= argument == F_WRLCK && inode.opens > 1;
  if ((argument == F_RDLCK && inode.writers > 0) || (argument == F_WRLCK && inode.opens > 1)) return -EAGAIN;
  inode.lease = argument;
  opened->has_lease = argument != F_UNLCK;
  scheduler.wake(&inode);
  return 0;
}

long Kernel::list(int fd, char* out, size_t size) {
  OpenFile* opened = file(fd);
  if (opened == nullptr || is_path_only(opened->flags)) return -EBADF;
  if (opened->inode->links == 0) return -ENOENT;
  const auto& names = opened->inode->names;
  size_t filled = 0;
  for (auto next = names.upper_bound(opened->last_listed); next != names.end(); ++next) {
    const auto& [name, entry] = *next;
    const size_t length = (offsetof(dirent64, d_name) + name.size() + 8) / 8 * 8;
    if (filled + length > size) break;
    dirent64 record{entry.inode->number, 0, static_cast<uint16_t>(length),
                    static_cast<uint8_t>(IFTODT(entry.inode->mode))};
    name.copy(record.d_name, NAME_MAX);
    std::memcpy(out + filled, &record, length);
    filled += length;
    opened->last_listed = name;
  }
  return static_cast<long>(filled);
}

}  // namespace sea::simulation
