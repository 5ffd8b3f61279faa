#include "uring_flusher/space/space_manager.h"

#include "policies/schedule/space_limits.h"
#include "support/log.h"
#include "support/processes.h"
#include "table/inode_map.h"
#include "uring_flusher/common/flush_status.h"
#include "uring_flusher/space/holders.h"
#include "view/migration/descriptor_swap.h"
#include "view/space.h"

namespace sea::mover {

namespace {

// The process whose descriptor `path` names, if it is the one that is carrying locks.
pid_t lock_carrier_of(const view::Table& table, const std::string& path) {
  const pid_t carrier = table.header().lock_carrier;
  return path.starts_with(proc_path(carrier, "/fd/")) ? carrier : 0;
}

std::optional<uint8_t> later_tier_for(const view::Table& table, size_t tier, int64_t size, view::SpaceNeed need) {
  std::optional<uint8_t> next = view::tier_with_room(table, size, tier + 1);
  while (next && need == view::SpaceNeed::not_memory && view::is_in_memory(table, *next))
    next = view::tier_with_room(table, size, *next + 1);
  return next;
}

}  // namespace

int64_t SpaceManager::capacity(size_t tier) const {
  return std::max<int64_t>(context_.table.state().used[tier] + view::room_in(context_.table, tier), 0);
}

bool SpaceManager::evict_clean(size_t tier, int64_t room) {
  const int64_t short_by = room - view::room_in(context_.table, tier);
  if (short_by <= 0) return false;
  const bool evicted = evictor_.evict_clean(tier, short_by);
  const int64_t still_short_by = room - view::room_in(context_.table, tier);
  return (still_short_by > 0 && means_.evict_unused(tier, still_short_by)) || evicted;
}

void SpaceManager::tend() {
  constexpr Nanoseconds kInterval = 20 * kMillisecond;
  if (sys::now() < next_tending_) return;
  next_tending_ = sys::now() + kInterval;
  tend_mapped_files();
  const view::Table& table = context_.table;
  if (table.state().orphans >= sweep_orphans_at_) context_.loop.spawn(sweep_orphans());
  for (size_t tier = 0; tier < table.settings().tier_count; ++tier) {
    if (table.state().used[tier] == 0) continue;
    const int64_t whole = capacity(tier);
    if (schedule::is_nearly_full(view::room_in(table, tier), whole)) evict_clean(tier, schedule::room_wanted(0, whole));
    if (schedule::is_far_over_budget(view::room_in(table, tier), whole)) start_spill(tier, 0);
  }
}

// The latest stay in any case, since a descriptor that is on its way through a socket shows in no process.
Task<> SpaceManager::sweep_orphans() {
  constexpr uint32_t kAlwaysKept = 1024;
  view::Table& table = context_.table;
  sweep_orphans_at_ = UINT32_MAX;
  const uint32_t oldest_kept = table.state().orphans_ever - kAlwaysKept;
  std::vector<std::string> places = tier_directories(table);
  for (const std::string& base : base_directories(table)) places.push_back(base);
  HolderMap holders;
  co_await context_.loop.call_locally("find open files", [&] { return holders = find_holders(places, false), 0; });
  view::sweep_orphans(table, [&](const view::OrphanInode& orphan) {
    return static_cast<int32_t>(orphan.number - oldest_kept) < 0 && !holders.contains(key_of(orphan.real));
  });
  sweep_orphans_at_ = view::kOrphansWorthSweeping + static_cast<uint32_t>(holders.size());
  co_return {};
}

void SpaceManager::tend_mapped_files() {
  view::Table& table = context_.table;
  std::erase_if(stuck_mappings_, [&](const auto& item) {
    const std::optional<Local> local = read_local(table, item.second);
    if (!local) return true;
    const view::TierPath path = view::path_in_tier(table, item.second, local->tier, Kind::file);
    struct statfs device {};
    struct stat file {};
    if (sys::call(SYS_statfs, path.c_str(), &device) != 0 || device.f_blocks == 0 || device.f_bavail > 0 ||
        sys::stat(AT_FDCWD, path.c_str(), file) != 0 || file.st_blocks * 512 >= file.st_size)
      return false;
    context_.report_wrong_result(
        printable(path_of(table, item.second)) +
        " has filled its tier while it was mapped, and so could not be moved. "
        "A program that writes to it dies of SIGBUS. Give Sea a larger --tier, or a `direct` rule for this file.");
    return true;
  });
}

void SpaceManager::start_spill(size_t tier, int64_t room) {
  if (!std::exchange(spilling_[tier], true)) context_.loop.spawn(spill(tier, room));
}

Task<> SpaceManager::spill(size_t tier, int64_t room) {
  const std::optional<Failure> outcome = co_await means_.flush_closed(tier, room - view::room_in(context_.table, tier));
  if (outcome && *outcome) log::debug("could not make room: " + outcome->message());
  evict_clean(tier, room);
  if (!outcome || *outcome) next_tending_ = sys::now() + kSecond;
  spilling_[tier] = false;
  co_return {};
}

// Frees a good deal more than is needed, but lets the job go on as soon as there is enough.
Task<bool> SpaceManager::spill_until(size_t tier, int64_t bytes) {
  const int64_t target = schedule::spill_target(bytes, capacity(tier));
  for (bool started = false;;) {
    evict_clean(tier, target);
    if (view::room_in(context_.table, tier) > bytes) co_return true;
    if (!spilling_[tier] && std::exchange(started, true)) co_return false;
    start_spill(tier, target);
    co_await context_.loop.sleep(kMillisecond);
  }
}

Task<Failure> SpaceManager::make_room(int64_t bytes) {
  view::Table& table = context_.table;
  const size_t tiers = bytes > 0 ? 1 : table.settings().tier_count;
  for (size_t tier = 0; tier < tiers; ++tier) evict_clean(tier, schedule::spill_target(bytes, capacity(tier)));
  bool has_room = bytes == 0 && view::tier_with_room(table, 0);
  for (size_t tier = 0; tier < tiers && !has_room; ++tier) has_room = co_await spill_until(tier, bytes);
  Transaction tx{table};
  co_return tx.admit() && has_room ? Failure{} : Failure{ENOSPC, "make room"};
}

Task<> SpaceManager::clear_tiers() {
  for (size_t tier = 0; tier < context_.table.settings().tier_count; ++tier) co_await spill_until(tier, capacity(tier));
  co_return {};
}

std::optional<SpaceManager::OpenFile> SpaceManager::open_file_at(const std::string& path) const {
  OpenFile file{Fd{sys::open(AT_FDCWD, path.c_str(), O_PATH | O_CLOEXEC)}};
  if (!file.fd) return {};
  struct stat status {};
  file.tier = view::tier_of_descriptor(context_.table, file.fd.get(), status);
  file.size = status.st_blocks * 512;
  file.subject = {view::Identity::of(status), view::find_local(context_.table, view::Identity::of(status))};
  if (file.subject.local) file.fd = Fd{};
  file.subject.unnamed = file.fd.get();
  return file;
}

// A move costs two looks at /proc, so a process that fills a tier with many files has enough of them moved at once. One
// that is much smaller than the file that it asked about would free little, and is likely a log.
Task<std::vector<SpaceManager::OpenFile>> SpaceManager::choose_companions(std::string path, const OpenFile& first,
                                                                          int64_t wanted, int64_t most) {
  view::Table& table = context_.table;
  std::vector<OpenFile> chosen;
  if (wanted <= 0) co_return chosen;
  path.resize(path.rfind('/') + 1);
  const std::string directory{table[table.settings().tiers[first.tier].path]};
  std::vector<WrittenFile> written;
  co_await context_.loop.call_locally("find open files", [&] {
    return written = files_written_through(path, directory, std::max<int64_t>(first.size / 4, 1)), 0;
  });
  MovedFiles& moved = migrator_.moved_files();
  if (moved.room() < written.size()) static_cast<void>(co_await moved.review());
  for (const WrittenFile& candidate : written) {
    if (wanted <= 0 || chosen.size() + 1 >= moved.room()) break;
    std::optional<OpenFile> file = candidate.size < most ? open_file_at(candidate.path) : std::nullopt;
    if (!file || file->tier != first.tier || file->subject.real == first.subject.real ||
        read_local(table, file->subject.local).value_or(Local{}).mapping.is_writable())
      continue;
    file->subject.lock_carrier = first.subject.lock_carrier;
    wanted -= file->size;
    most -= file->size;
    chosen.push_back(std::move(*file));
  }
  co_return chosen;
}

// Gives the outcome for the first.
Task<Failure> SpaceManager::move_together(const OpenFile& first, const std::vector<OpenFile>& others,
                                          std::optional<uint8_t> tier) {
  view::Table& table = context_.table;
  std::vector<Migrator::Subject> subjects(1, first.subject);
  for (const OpenFile& other : others) subjects.push_back(other.subject);
  const auto replaces = [&](const Migrator::Subject& subject) {
    const Transaction lock{table};
    return table.alive(subject.local) && FlushStatus::of(table, subject.local.ref).replaces;
  };
  // The job is about to write on the base, and may be counting on the room of what it has removed there.
  if (!tier && table.state().has_given_up_much()) {
    Transaction{table}.edit_state().bytes_given_up = 0;
    co_await means_.flush_in_order(sys::now());
  }
  Failure error;
  if (!tier && std::ranges::any_of(subjects, replaces)) error = co_await means_.flush_earlier();
  if (error && replaces(first.subject)) co_return error;
  if (error) std::erase_if(subjects, replaces);
  const std::vector<Failure> failures = co_await migrator_.move(std::move(subjects), tier, true);
  co_return failures[0];
}

Task<Failure> SpaceManager::spill_open_file(std::string path, view::Request request) {
  using view::SpaceNeed;
  view::Table& table = context_.table;
  // A tier's requests take turns, since the room that is made for one is often enough for the next.
  const uint64_t spills = open_file_spills_;
  const int asked_in = open_file_at(path).value_or(OpenFile{}).tier;
  const KeyedSemaphore::Permit pass = co_await one_open_file_.enter(asked_in);
  const bool room_was_made = open_file_spills_ != spills;
  std::optional<OpenFile> file = open_file_at(path);
  if (!file) co_return Failure{ENOSPC, "make room"};
  // Another writer's request may have moved it already.
  if (file->tier < 0 || migrator_.moved_files().contains(file->subject.real)) co_return Failure{};
  const size_t tier = file->tier;
  Migrator::Subject& subject = file->subject;
  subject.lock_carrier = lock_carrier_of(table, path);
  const bool refused = request.need == SpaceNeed::refused;
  const bool may_stay = request.need != SpaceNeed::not_memory;
  const int64_t size = file->size + request.bytes;
  const int64_t needed = request.bytes + std::max(request.uncounted, subject.local ? 0 : file->size);

  const bool evicted = may_stay && evict_clean(tier, schedule::room_wanted(needed, capacity(tier)));
  if (may_stay && view::room_in(table, tier) > needed && (evicted || room_was_made || !refused)) co_return Failure{};
  const std::optional<uint8_t> next = later_tier_for(table, tier, size, request.need);
  bool has_room = false;
  if (may_stay && !next && schedule::is_worth_spilling_for(size, capacity(tier)) &&
      view::room_in(table, tier) <= needed)
    has_room = co_await spill_until(tier, needed);
  if (has_room) co_return Failure{};

  const int64_t short_by = may_stay ? schedule::spill_target(needed, capacity(tier)) - view::room_in(table, tier) : 0;
  const int64_t room_there = next ? view::room_in(table, *next) : INT64_MAX;
  const std::vector<OpenFile> others = co_await choose_companions(path, *file, short_by - size, room_there - size);
  const Failure error = co_await move_together(*file, others, next);
  ++open_file_spills_;
  if (!error || !may_stay) co_return error;
  has_room = !others.empty() && view::room_in(table, tier) > needed;
  if (view::room_in(table, tier) <= needed) has_room = co_await spill_until(tier, needed);
  if (has_room) co_return Failure{};
  const std::optional<Local> stuck = read_local(table, subject.local);
  if (stuck && stuck->mapping.is_writable()) stuck_mappings_.emplace(subject.local.serial, subject.local);
  if (refused && reported_.insert(subject.local.serial).second) {
    context_.report_wrong_result(
        printable(path_of(table, subject.local)) + " has outgrown its tier and cannot be moved (" +
        (error.reason == Reason::in_use ? migrator_.last_obstacle() : error.message()) +
        "), so the job was refused a write. Give Sea a larger --tier, or a `direct` rule for this file.");
  }
  co_return Failure{ENOSPC, "make room"};
}

}  // namespace sea::mover
