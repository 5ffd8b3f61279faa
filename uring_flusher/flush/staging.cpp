#include "uring_flusher/flush/staging.h"

#include <arpa/inet.h>

#include "view/base_attributes.h"

namespace sea::mover {
namespace {

// Subdirectories, enough for creations to keep up with the renames.
constexpr uint32_t kStagingLanes = 4;
// Well under the time after which another node takes the holder for dead.
constexpr Nanoseconds kLongestLockTurn = kSecond;
constexpr Nanoseconds kPauseAfterFailure = 30 * kSecond;

// Blocks. Whether a file in a subdirectory inherits the same NFSv4 ACL as one in the directory itself (RFC
// 7530, 6.2.1).
bool inherits_alike(int directory) {
  constexpr uint32_t kFileInherit = 1;
  constexpr uint32_t kDirectoryInherit = 2;
  constexpr uint32_t kNoPropagate = 4;
  std::vector<uint32_t> words(view::kLargestBaseAttribute / 4);
  const long size = sys::call(SYS_getxattr, descriptor_path(directory).c_str(), view::kNfs4Acl, words.data(),
                              view::kLargestBaseAttribute);
  if (size < 0) return size == -ENODATA;
  // After the count, each entry is its type, its flags, its mask and a padded name with its length.
  for (size_t at = 1; at + 3 < static_cast<size_t>(size) / 4; at += 4 + (size_t{ntohl(words[at + 3])} + 3) / 4) {
    const uint32_t flags = ntohl(words[at + 1]);
    if ((flags & kFileInherit) != 0 && (flags & (kDirectoryInherit | kNoPropagate)) != kDirectoryInherit) return false;
  }
  return true;
}

}  // namespace

struct Staging::Area {
  OpenDirectory directory;
  uint32_t first_key = 0;  // of its lanes
  size_t users = 0;
  Temporaries::Name root;
  bool is_tried = false;
  bool is_usable = false;
  uint32_t next_lane = 0;
  std::array<bool, kStagingLanes> has_lane{};

  Temporaries::Name lock_record;
  std::optional<LockFile> lock;  // while it is held
  Nanoseconds locked_at = 0;
  size_t lock_users = 0;
};

Task<> Staging::make(Area& area, Handle<Entry> directory) {
  view::Table& table = context_.table;
  const KeyedSemaphore::Permit pass = co_await setups_.enter(area.first_key);
  if (std::exchange(area.is_tried, true)) co_return {};
  area.root = temporaries_.begin(directory);
  if (!area.root.record) co_return {};
  const bool has_acls = table.read([&] { return view::is_known_to_support(table, directory.ref, view::kNfs4Acl); });
  const At at = area.directory.at(area.root.text);
  const long made = co_await context_.loop.call("make a staging directory", [&]() -> long {
    return has_acls && !inherits_alike(at.dir) ? -EOPNOTSUPP : sys::mkdir(at.dir, at.path, S_IRWXU);
  });
  area.is_usable = made == 0;
  co_return {};
}

Task<Staging::Place> Staging::enter(const Snapshot& snapshot, bool may_link) {
  // With a smaller share than this, the other directories keep the link busy for as long as this one needs.
  constexpr size_t kSmallestShare = 16;
  const Snapshot::Target& target = snapshot.targets[0];
  const Crowd crowd = snapshot.options.crowd;
  Place place{target.parent};
  place.is_linked = 2 * crowd.here < crowd.everywhere || context_.has_lustre;
  const bool is_worth_it = crowd.here >= context_.fewest_to_stage * (place.is_linked ? 2 : 1) &&
                           kSmallestShare * crowd.here >= crowd.everywhere;
  if ((!is_worth_it && !areas_.contains(target.parent.serial)) || (place.is_linked && !may_link) ||
      sys::now() < refused_until_ || !is_on_slow_base(context_.table, target.parent))
    co_return place;
  std::shared_ptr<Area>& area = areas_[target.parent.serial];
  if (!area) area = std::make_shared<Area>(Area{target.directory, last_key_ += kStagingLanes});
  place.area = area;
  ++area->users;
  co_await make(*place.area, target.parent);
  place.lane = place.area->next_lane++ % kStagingLanes;
  place.prefix = place.area->root.text + '/' + std::to_string(place.lane) + '/';
  if (place.area->is_usable) co_return place;
  co_await leave(place, true);
  co_return Place{target.parent};
}

Task<> Staging::leave(const Place& place, bool has_failed) {
  if (!place.area) co_return {};
  if (has_failed) refused_until_ = sys::now() + kPauseAfterFailure;
  if (--place.area->users > 0) co_return {};
  areas_.erase(place.directory.serial);
  co_await release_lock(*place.area);
  co_await temporaries_.discard(place.area->lock_record, place.area->directory);
  co_await temporaries_.discard(place.area->root, place.area->directory);
  co_return {};
}

Task<StepResult> Staging::create(const Place& place,
                                 FunctionRef<Task<StepResult>(std::optional<KeyedSemaphore::Permit>&)> make) {
  Area& area = *place.area;
  std::optional<KeyedSemaphore::Permit> turn;
  {
    const KeyedSemaphore::Permit next_in_line = co_await creations_.enter(area.first_key + place.lane);
    KeyedSemaphore::Permit pass = co_await turns_.enter(area.first_key + place.lane);
    turn.emplace(std::move(pass));
  }
  if (!area.has_lane[place.lane]) {
    const std::string path = place.prefix.substr(0, place.prefix.size() - 1);
    const long made = co_await context_.loop.mkdir(area.directory.at(path), S_IRWXU);
    if (made < 0) co_return StepResult{made, "make a staging directory for"};
    area.has_lane[place.lane] = true;
  }
  co_return co_await make(turn);
}

Task<StepResult> Staging::release_lock(Area& area) {
  if (!area.lock) co_return StepResult{};
  const StepResult step = co_await area.lock->release();
  area.lock.reset();
  if (Transaction tx{context_.table}; !step.failed()) temporaries_.end(tx, std::exchange(area.lock_record, {}));
  co_return step;
}

Task<StepResult> Staging::pass_lock(Area& area, Handle<Entry> directory, bool needs_it) {
  const KeyedSemaphore::Permit pass = co_await setups_.enter(area.first_key);
  if (area.lock && sys::now() - area.locked_at > kLongestLockTurn) {
    while (area.lock_users > 0) co_await context_.loop.sleep(kMillisecond);
    co_await release_lock(area);
    co_await context_.loop.sleep(LockFile::kLongestPoll * 3 / 2);
  }
  if (!needs_it) co_return StepResult{};
  if (!area.lock) {
    if (!area.lock_record.record)
      area.lock_record = temporaries_.begin_lock(directory, directory_lock_key(), area.root);
    if (!area.lock_record.record) co_return StepResult{-ENOSPC, "record the flush of"};
    // A waiter can tell one turn from the next, and so sees that the holder is alive.
    LockFile lock{context_.loop, area.directory, directory_lock_key(),
                  area.root.text + '/' + std::to_string(context_.table.new_serial())};
    const StepResult step = co_await lock.take(false);
    if (step.failed()) co_return step;
    area.lock.emplace(std::move(lock));
    area.locked_at = sys::now();
  }
  ++area.lock_users;
  co_return StepResult{};
}

Task<StepResult> Staging::rename(const Place& place, bool locks, FunctionRef<Task<StepResult>()> rename) {
  Area& area = *place.area;
  const KeyedSemaphore::Permit turn = co_await turns_.enter(area.first_key + place.lane);
  StepResult step;
  if (locks || area.lock) step = co_await pass_lock(area, place.directory, locks);
  if (step.failed()) co_return step;
  step = co_await rename();
  if (locks) --area.lock_users;
  co_return step;
}

}  // namespace sea::mover
