#include "peers/own_inputs.h"

#include <unistd.h>

#include <algorithm>

#include "peers/table_paths.h"
#include "support/backoff.h"
#include "support/files.h"
#include "table/areas.h"
#include "uring_flusher/io/page_cache.h"
#include "view/usage.h"

namespace sea::peers {
namespace {

constexpr Nanoseconds kLongestWaitForCopy = 200 * kMillisecond;
constexpr Nanoseconds kKeptOpen = 200 * kMillisecond;
constexpr size_t kMostFilesWatched = 4096;

bool is_version(const struct stat& status, const FileStatus& wanted) {
  return S_ISREG(status.st_mode) && status.st_ino == wanted.inode && status.st_size == wanted.size &&
         to_nanoseconds(status.st_mtim) == wanted.mtime && to_nanoseconds(status.st_ctim) == wanted.ctime;
}

const view::Base* root_of(const view::Table& table, const std::string& path) {
  const std::span<const view::Base> roots = view::roots_of(table);
  const auto root = std::ranges::find_if(
      roots, [&](const view::Base& each) { return !each.is_retired && is_within(path, table[each.path]); });
  return root != roots.end() ? &*root : nullptr;
}

// Blocks.
Fd open_input(const view::Table& table, const Message& request) {
  const std::string& path = request.data;
  if (root_of(table, path) == nullptr) return Fd{};
  // Nothing is opened for use until the kernel has confirmed that no link or ".." leads out of the tree.
  const Fd place{sys::open(AT_FDCWD, path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
  struct stat status {};
  if (!place || read_link(descriptor_path(place.get()).c_str()) != path || sys::fstat(place.get(), status) != 0 ||
      !is_version(status, request.status))
    return Fd{};
  Fd file{sys::open(AT_FDCWD, descriptor_path(place.get()).c_str(), O_RDONLY | O_CLOEXEC)};
  posix_fadvise(file.get(), 0, 0, POSIX_FADV_RANDOM);  // so that a part takes one request
  return file;
}

// Blocks.
Message read_part(const Fd& file, const Message& request) {
  Message reply;
  struct stat status {};
  const bool is_read = read_at(file.get(), request.offset, size_of_part(request), reply.data) == 0 &&
                       sys::fstat(file.get(), status) == 0 && is_version(status, request.status);
  return is_read ? reply : reply_with(Outcome::refused);
}

}  // namespace

int64_t size_of_part(const Message& request) {
  return std::clamp<int64_t>(request.status.size - request.offset, 0, kMostData);
}

std::string version_of(const Message& request) {
  const FileStatus& file = request.status;
  const std::array<int64_t, 4> facts{static_cast<int64_t>(file.inode), file.size, file.mtime, file.ctime};
  return std::string{reinterpret_cast<const char*>(facts.data()), sizeof facts} + request.data;
}

OwnInputs::Cached OwnInputs::find_cached(const Message& request) const {
  const view::Base* root = root_of(table_, request.data);
  const FileStatus& wanted = request.status;
  if (root == nullptr) return {};
  const Handle<Entry> entry = entry_below(table_, *root, after(request.data, table_[root->path].size()));
  return table_.read([&]() -> Cached {
    if (!table_.alive(entry)) return {};
    const Entry& name = table_[entry.ref];
    const view::Local& copy = table_[name.cache_file];
    if (!copy.source.is_cache() || copy.source.is_filling())
      return {.is_coming = copy.source.is_filling(), .is_being_copied = copy.source.is_filling() && copy.charged > 0};
    // A copy that was begun while another node was writing can have the times of the finished file.
    const bool is_that_version = wanted.ctime < started_at_ && !copy.source.is_stale() && !copy.source.is_doubtful() &&
                                 name.version.inode == wanted.inode && name.version.size == wanted.size &&
                                 name.version.mtime == wanted.mtime && copy.relinked_at == wanted.ctime;
    return is_that_version ? Cached{table_.handle(name.cache_file), copy.tier} : Cached{};
  });
}

Message OwnInputs::read_cached(const Message& request) const {
  const Cached cached = find_cached(request);
  if (!cached.file) return reply_with(Outcome::refused);
  const view::TierPath path = view::path_in_tier(table_, cached.file, cached.tier, view::Kind::file);
  // The mover may have a lease on it, in order to evict it.
  const Fd file{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_NOATIME | O_NONBLOCK | O_CLOEXEC)};
  Message reply;
  const bool is_read = file && read_at(file.get(), request.offset, size_of_part(request), reply.data) == 0 &&
                       std::ssize(reply.data) == size_of_part(request) && find_cached(request).file == cached.file;
  if (!is_read) return reply_with(Outcome::refused);
  return reply;
}

// Some mounts drop a file's cached pages at each open, so a large file is not opened anew for each part.
Task<std::shared_ptr<Fd>> OwnInputs::open_on_base(Message request) {
  const std::string version = version_of(request);
  const mover::KeyedSemaphore::Permit turn = co_await opening_.enter(static_cast<uint32_t>(hash_bytes(version, 0)));
  if (const auto kept = open_.find(version); kept != open_.end()) {
    kept->second.second = sys::now();
    co_return kept->second.first;
  }
  auto file = std::make_shared<Fd>();
  co_await loop_.call_locally("open", [&] { return *file = open_input(table_, request), 0; });
  if (*file && has_several_parts(request)) {
    open_[version] = {file, sys::now()};
    loop_.spawn(keep_open(version));
  }
  co_return file;
}

// Only briefly, since NFS cannot remove the directory of a file that is open.
Task<> OwnInputs::keep_open(std::string version) {
  for (auto& kept = open_[version]; sys::now() < kept.second + kKeptOpen;) {
    co_await loop_.sleep(kKeptOpen / 2);
    if (kept.first.use_count() > 1) kept.second = sys::now();
  }
  std::shared_ptr<Fd> file = std::move(open_.extract(version).mapped().first);
  co_await loop_.call_locally("close", [&] { return file.reset(), 0; });
  co_return {};
}

// How much of the file's start is in the page cache, which is all that shows of a job that maps it.
Task<int64_t> OwnInputs::paged_in(Message request, int64_t most) {
  const std::shared_ptr<Fd> file = co_await open_on_base(std::move(request));
  std::vector<bool> pages;
  co_await loop_.call_locally("look", [&] {
    if (mover::shows_cached_pages(file->get())) pages = mover::cached_pages(file->get(), 0, most);
    return 0;
  });
  co_return (std::find(pages.begin(), pages.end(), false) - pages.begin()) * getpagesize();
}

Task<bool> OwnInputs::is_read_through(Message request) {
  const Nanoseconds asked_at = sys::now();
  const bool may_wait = request.offset > 0 || waiting_.allows(asked_at);
  if (progress_.size() >= kMostFilesWatched) progress_.clear();
  const auto progress = [&]() -> ReadingProgress& {
    return progress_.try_emplace(version_of(request), request.status.size, asked_at).first->second;
  };
  for (Backoff backoff{2 * kMillisecond, kLongestStandstill / 8};; co_await loop_.sleep(backoff.next_pause())) {
    // The mover reads all of a file.
    if (const Cached cached = find_cached(request); cached.file || cached.is_being_copied) co_return true;
    view::Reading reading = view::reading_of(table_, request.status.inode);
    if (reading.is_mapped && !progress().allows_all()) {
      reading.end = co_await paged_in(request, progress().sample());
      // From here on, the page cache would also show what is read for the other nodes.
      if (reading.end >= progress().sample()) reading.end = request.status.size;
    }
    progress().note_reached(reading.end, sys::now());
    if (progress().allows_all() || (may_wait && progress().allows(request.offset))) {
      if (request.offset > 0) progress().note_held_up(asked_at, sys::now());
      co_return true;
    }
    if (!may_wait || progress().has_just_stopped(asked_at)) co_return false;
    if (progress().is_hopeless(asked_at, sys::now())) break;
  }
  waiting_.spend(progress().stop(asked_at, sys::now()), sys::now());
  co_return false;
}

Task<Message> OwnInputs::read(Message request) {
  // The nodes mostly want a file at the same moment. A large one is passed on while it arrives.
  for (Backoff backoff{2 * kMillisecond, kLongestWaitForCopy / 8, kLongestWaitForCopy};
       !has_several_parts(request) && !backoff.has_timed_out() && is_coming(request);)
    co_await loop_.sleep(backoff.next_pause());
  Message reply = read_cached(request);
  if (reply.outcome == Outcome::done) co_return reply;
  std::shared_ptr<Fd> file = co_await open_on_base(request);
  co_await loop_.call_locally("read", [&] { return reply = read_part(*std::exchange(file, {}), request), 0; });
  co_return reply;
}

}  // namespace sea::peers
