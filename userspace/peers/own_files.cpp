#include "peers/own_files.h"

#include <algorithm>

#include "support/files.h"
#include "table/inode_map.h"

namespace sea::peers {
namespace {

// Each node gives its files the security labels of its own tier.
bool has_attributes(const char* path) {
  std::array<char, 1024> names{};
  const long size = sys::call(SYS_llistxattr, path, names.data(), names.size());
  return size == -ERANGE || std::ranges::any_of(texts_in({names.data(), static_cast<size_t>(std::max(size, 0L))}),
                                                [](const std::string& name) { return name != "security.selinux"; });
}

// A tier that has no leases cannot tell, and then every file counts as open.
bool can_lease(const Fd& file, int type) {
  return sys::fcntl(file.get(), F_SETLEASE, type) == 0 && sys::fcntl(file.get(), F_SETLEASE, F_UNLCK) == 0;
}

}  // namespace

std::optional<OwnFile> OwnFile::at(view::Table& table, view::Handle<view::Entry> entry) {
  const auto look = [&] {
    return table.read([&] {
      const view::Ref<view::Local> ref = table.alive(entry) ? table[entry.ref].local : view::Ref<view::Local>{};
      return std::pair{table.handle(ref), table[ref]};
    });
  };
  for (;;) {
    const auto [handle, local] = look();
    if (local.kind != view::Kind::file || local.update || table.state().phase == view::Phase::over) return {};
    OwnFile file;
    file.local_ = handle;
    file.changes_ = local.content.changes();
    file.path_ = view::path_in_tier(table, handle, local.tier, local.kind);
    struct stat status {};
    const int error = sys::stat(AT_FDCWD, file.path_.c_str(), status);
    const auto change_time = static_cast<uint64_t>(to_nanoseconds(status.st_ctim));
    view::present(table, status);
    const auto [handle_now, local_now] = look();
    if (handle_now != handle || local_now.tier != local.tier) continue;
    if (error != 0) return {};
    const std::array<uint64_t, 4> facts{status.st_ino, local.content.changes(), static_cast<uint64_t>(status.st_size),
                                        change_time};
    file.status_ = {
        hash_bytes({reinterpret_cast<const char*>(facts.data()), sizeof facts}, table.settings().run_id) | 1,
        status.st_ino,
        status.st_size,
        status.st_blocks,
        to_nanoseconds(status.st_atim),
        to_nanoseconds(status.st_mtim),
        to_nanoseconds(status.st_ctim),
        status.st_mode,
        status.st_uid,
        status.st_gid,
        static_cast<uint16_t>(std::min<nlink_t>(status.st_nlink, UINT16_MAX)),
        local.base_attributes != 0 || has_attributes(file.path_.c_str())};
    return file;
  }
}

Message OwnFile::read(const Message& request) const {
  const Fd file{sys::open(AT_FDCWD, path_.c_str(), O_RDONLY | O_NOATIME | O_CLOEXEC)};
  if (!file) return file.get() == -ENOENT ? reply_with(Outcome::again) : reply_with_error(-file.get());
  Message reply = reply_with(Outcome::file);
  reply.status = status_;
  if (!can_lease(file, F_RDLCK)) reply.status.version = 0;
  if (reply.status.version == 0 && !request.has(accepts_open)) return reply_with(Outcome::in_use);
  if (request.offset == 0 && request.status.version == reply.status.version && reply.status.version != 0) return reply;
  // A part of a file that is growing must end where the first part said.
  const int64_t size = request.offset == 0 ? status_.size : request.status.size;
  const int64_t wanted = std::clamp<int64_t>(size - request.offset, 0, kMostData);
  if (const int error = read_at(file.get(), request.offset, wanted, reply.data)) return reply_with_error(-error);
  // The job may have opened it again meanwhile, and then what was read may be a mixture.
  struct stat after {};
  const bool is_whole = std::ssize(reply.data) == wanted &&
                        (reply.status.version == 0 || (can_lease(file, F_RDLCK) && sys::fstat(file.get(), after) == 0 &&
                                                       after.st_size == status_.size));
  return is_whole ? reply : reply_with(Outcome::again);
}

bool OwnFile::is_open() const {
  return !can_lease(Fd{sys::open(AT_FDCWD, path_.c_str(), O_RDONLY | O_NOATIME | O_CLOEXEC)}, F_WRLCK);
}

}  // namespace sea::peers
