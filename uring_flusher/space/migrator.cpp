#include "uring_flusher/space/migrator.h"

#include <unistd.h>

#include <set>

#include "support/files.h"
#include "support/log.h"
#include "table/inode_map.h"
#include "uring_flusher/space/holders.h"
#include "uring_flusher/space/quiescence.h"
#include "view/space.h"

namespace sea::mover {
namespace {

constexpr const char* kOutOfDescriptors = "Sea itself may open no more files, so raise `ulimit -Hn`";

// Whether the job could open it as it once did, whatever it asked for then.
bool may_open_again(int fd) {
  struct stat status {};
  return sys::fstat(fd, status) == 0 && (status.st_mode & 0600) == 0600;
}

// Leaves what a later mover needs to serve the holders of the old copy.
void record_move(Transaction& tx, view::Identity old, Handle<Entry> name, view::Identity shown) {
  view::InodeMapping& stale = view::edit_mapping(tx, old);
  stale.move = view::Move::done;
  stale.entry = name;
  stale.shown_inode = shown.inode;
}

}  // namespace

// From here on, a holder that comes to use the file waits.
bool Migrator::begin(const Subject& subject, Fd& source) {
  view::Table& table = context_.table;
  if (moved_.contains(subject.real)) return false;
  if (subject.local && read_local(table, subject.local).value_or(Local{}).kind != Kind::file) return false;
  source = subject.local ? open_local(table, subject.local).value_or(Fd{})
                         : Fd{static_cast<int>(reopen(subject.unnamed, O_RDONLY))};
  Transaction tx{table};
  const Local& local = tx[subject.local.ref];
  if (!source || !tx.reserve()) return false;
  if (subject.local && (!table.alive(subject.local) || local.real != subject.real || local.access.is_moving()))
    return false;
  if (subject.local) tx.edit(subject.local.ref).access.begin_move();
  view::edit_mapping(tx, subject.real).move = view::Move::under_way;
  tx.commit();
  ++table.header().migrations_open;
  ++table.header().migrations;
  return true;
}

void Migrator::abandon(const Subject& subject) {
  view::Table& table = context_.table;
  Transaction tx{table};
  if (table.alive(subject.local)) {
    tx.edit(subject.local.ref).access.end_move();
    view::edit_mapping(tx, subject.real).move = view::Move::none;
    view::post_event(tx, subject.local.ref);
  } else {
    view::remove_mapping(tx, subject.real);
  }
  --table.header().migrations_open;
}

Task<> Migrator::find_obstacles(std::vector<Attempt>& attempts) {
  view::Table& table = context_.table;
  const std::vector<std::string> directories = tier_directories(table);
  HolderJudge judge{std::string{table[table.settings().library]}};
  const bool may_be_mapped = std::ranges::any_of(attempts, [&](const Attempt& attempt) {
    const std::optional<Local> local = read_local(table, attempt.subject.local);
    return !local || local->mapping.ever_mapped();
  });
  const auto stop_all = [&](const char* obstacle) {
    for (Attempt& attempt : attempts) attempt.obstacle = obstacle;
    return 0;
  };
  co_await context_.loop.call_locally("find holders", [&] {
    const size_t missed = reads_without_descriptor();
    HolderMap holders = find_holders(directories, false);
    std::set<pid_t> processes;
    for (const Attempt& attempt : attempts) {
      for (const Holder& holder : holders_of(holders, key_of(attempt.subject.real))) processes.insert(holder.process);
    }
    if (!wait_for_quiescence({processes.begin(), processes.end()}, table.header().transferring_threads))
      return stop_all("a process that holds it is stopped, or stuck in the kernel");
    // Only now is it certain that no lock or mapping is about to be added.
    holders = find_holders(directories, may_be_mapped);
    for (Attempt& attempt : attempts) {
      const std::vector<Holder>& its = holders_of(holders, key_of(attempt.subject.real));
      const bool may_open_by_name = attempt.subject.local && its.size() == 1 && may_open_again(attempt.source.get());
      if (may_open_by_name) attempt.sole_holder = its[0].process;
      attempt.has_writer = std::ranges::any_of(its, &Holder::writes);
      attempt.obstacle = judge.obstacle_to_moving(its, attempt.subject.lock_carrier, may_open_by_name);
    }
    return reads_without_descriptor() != missed ? stop_all(kOutOfDescriptors) : 0;
  });
  co_return {};
}

Task<std::vector<Failure>> Migrator::move(std::vector<Subject> subjects, std::optional<uint8_t> tier, bool free_room) {
  const KeyedSemaphore::Permit pass = co_await one_at_a_time_.enter();
  std::vector<Failure> failures(subjects.size());
  const auto stay = [&](size_t index, const std::string& obstacle) {
    if (index == 0 || !failures[0]) last_obstacle_ = obstacle;
    failures[index] = {Reason::in_use, "move", path_of(context_.table, subjects[index].local)};
  };
  last_obstacle_ = "it was renamed meanwhile";
  if (moved_.room() < subjects.size()) static_cast<void>(co_await moved_.review());
  // The job may be about to fail for want of room, so one file is worth a try in any case.
  const size_t most = std::max<size_t>(moved_.room(), free_room ? 1 : 0);
  std::vector<Attempt> attempts;
  for (size_t index = 0; index < subjects.size(); ++index) {
    Fd source;
    if (!moved_.is_serving()) {
      stay(index, "Sea has no socket in the tier");
    } else if (attempts.size() < most && begin(subjects[index], source)) {
      attempts.push_back({subjects[index], index, std::move(source)});
    } else if (attempts.size() == most || is_out_of_descriptors(source.get())) {
      stay(index, kOutOfDescriptors);
    }
  }
  if (!attempts.empty()) co_await find_obstacles(attempts);
  auto move_at = [&](size_t index) -> Task<> {
    Attempt& attempt = attempts[index];
    if (!attempt.obstacle.empty()) stay(attempt.index, attempt.obstacle);
    if (attempt.obstacle.empty()) failures[attempt.index] = co_await move_one(attempt, tier, free_room);
    if (failures[attempt.index]) abandon(attempt.subject);
    co_return {};
  };
  co_await in_parallel(attempts.size(), context_.shares.depth, move_at);
  co_return failures;
}

Task<Failure> Migrator::move_one(Attempt& attempt, std::optional<uint8_t> tier, bool free_room) {
  const Subject& subject = attempt.subject;
  const int source = attempt.source.get();
  auto moved = std::make_shared<MovedFiles::Moved>();
  moved->path = path_of(context_.table, subject.local);
  Failure error;
  if (!subject.local) {
    error = co_await to_unnamed(subject, source, tier, moved->home);
  } else if (tier) {
    error = co_await to_tier(subject.local, source, *tier, moved->home);
  } else {
    view::Table& table = context_.table;
    moved->owes_close = attempt.has_writer && table.read([&] {
      return view::is_in_earshot(table, table[table[subject.local.ref].first_name]);
    });
    error = co_await to_base(subject.local, moved->home);
  }
  if (error) co_return error;
  // Nothing has been awaited since the table changed, so no holder can have asked yet.
  if (Transaction tx{context_.table}; view::find_mapping(tx.table(), subject.real))
    view::edit_mapping(tx, subject.real).sole_holder = attempt.sole_holder & 0x3fffff;
  log::debug("moved " + printable(moved->path) + " while it was open");
  if (free_room) {
    const Fd writable{static_cast<int>(reopen(source, O_WRONLY))};
    moved->emptied = sys::call(SYS_ftruncate, writable.get(), 0) == 0;
  }
  struct stat home {};
  if (tier && sys::fstat(moved->home.get(), home) == 0) moved->home_identity = view::Identity::of(home);
  sys::fstat(source, moved->left_as);
  moved->old = std::move(attempt.source);
  moved_.add(std::move(moved));
  co_return error;
}

Task<StepResult> Migrator::copy_to(int source, int target) {
  const Metadata metadata = Metadata::read(descriptor_path(source).c_str());
  const auto always = [] { return true; };
  StepResult step = co_await copier_.copy(source, target, metadata.status.st_size, always);
  if (step.failed()) co_return step;
  struct stat status {};
  step.result =
      co_await context_.loop.call("set metadata", [&] { return apply_metadata(metadata, target, {}, status).result; });
  co_return step;
}

Task<Failure> Migrator::to_base(Handle<Local> local, Fd& home) {
  view::Table& table = context_.table;
  const FlushOptions options{.scratch_too = true, .insist = true};
  const bool is_cache = read_local(table, local).value_or(Local{}).source.is_cache();
  Failure error;
  if (!is_cache) error = co_await flusher_.flush(local, options);
  if (error) co_return error;
  const Handle<Entry> name = first_name_of(table, local);
  const std::optional<Placed> placed = read_entry(table, name);
  OpenDirectory directory;
  if (placed) directory = co_await directories_.open(placed->parent, Directories::Purpose::search);
  if (!directory.fd) co_return Failure{Reason::in_use, "move", path_of(table, local)};
  struct stat status {};
  const long opened = co_await context_.loop.call("open", [&] {
    home = Fd{sys::open(directory.fd->get(), placed->name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
    return home ? sys::fstat(home.get(), status) : home.get();
  });
  // Another node has removed or replaced it, which leaves its readers with what they had.
  if (is_cache && (opened == -ENOENT || (opened == 0 && status.st_ino != placed->entry.version.inode))) {
    Transaction tx{table};
    if (table.alive(local)) view::evict_local(tx, local.ref, false);
    co_return Failure{Reason::in_use, "move", placed->name};
  }
  if (opened < 0) co_return failure_at(table, {opened, "open"}, name);

  Transaction tx{table};
  // The job may have renamed it meanwhile, or another node replaced it. Other nodes' changes to an update are expected.
  const view::Version& sent = placed->entry.version;
  const bool is_that_file =
      tx[local.ref].update ? sent.inode == status.st_ino : sent.matches(view::Version::of(status));
  if (!table.alive(local) || (!is_cache && (!is_on_base(table, local.ref) || !is_that_file)) || !tx.reserve()) {
    co_return Failure{Reason::in_use, "move", placed->name};
  }
  const Local left = tx[local.ref];
  view::evict_local(tx, local.ref, true);
  record_move(tx, left.real, table.handle(left.first_name), left.shown);
  co_return Failure{};
}

Task<Failure> Migrator::to_tier(Handle<Local> local, int source, uint8_t tier, Fd& home) {
  view::Table& table = context_.table;
  const view::TierPath path = view::path_in_tier(table, local, tier, Kind::file);
  home = Fd{sys::open(AT_FDCWD, path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
  StepResult step{home.get(), "create a copy of"};
  if (home) step = co_await copy_to(source, home.get());
  struct stat status {};
  sys::fstat(home.get(), status);
  const std::string name = path_of(table, local);
  struct stat shown {};
  sys::fstat(source, shown);
  view::present(table, shown);

  Transaction tx{table};
  if (step.failed() || !table.alive(local) || !tx.reserve()) {
    view::unlink_later(tx, {local, tier, Kind::file});
    co_return step.failed() ? Failure{static_cast<int>(-step.result), "move", name}
                            : Failure{Reason::in_use, "move", name};
  }
  Local& record = tx.edit(local.ref);
  record_move(tx, record.real, table.handle(record.first_name), record.shown);
  view::record_orphan(tx, record.real, record.shown);
  view::unlink_later(tx, {local, record.tier, Kind::file});
  tx.edit_state().footprint -= record.charged;
  tx.edit_state().used[record.tier] -= std::exchange(record.charged, 0);
  record.tier = tier;
  record.has_changed_tier = true;
  record.access.end_move();
  view::unmap_local(tx, local.ref);
  view::map_local(tx, local.ref, view::Identity::of(status));
  const Nanoseconds mtime = to_nanoseconds(status.st_mtim);
  view::show_times(tx, record.real, {mtime, mtime, to_nanoseconds(status.st_ctim), to_nanoseconds(shown.st_ctim)});
  view::charge(tx, local.ref, status);
  view::mark_dirty(tx, local.ref, view::Change::data);
  co_return Failure{};
}

Task<Failure> Migrator::to_unnamed(const Subject& subject, int source, std::optional<uint8_t> tier, Fd& home) {
  view::Table& table = context_.table;
  struct stat shown {};
  sys::fstat(source, shown);
  view::present(table, shown);
  if (tier) {
    const std::string directory = std::string{table[table.settings().tiers[*tier].path]}.append(view::kFilesName);
    home = Fd{sys::open(AT_FDCWD, directory.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600)};
  } else {
    const auto& bases = table.settings().bases;
    const auto* base =
        std::find_if(bases.begin(), bases.end(), [&](const view::Base& each) { return each.device == shown.st_dev; });
    const Handle<Entry> root = (base != bases.end() ? *base : bases[0]).root;
    const OpenDirectory directory = co_await directories_.open(root, Directories::Purpose::add);
    if (!directory.fd) co_return Failure{Reason::in_use, "move", "a file with no name"};
    const Temporaries::Name name = temporaries_.begin(root);
    const long opened = co_await context_.loop.open(directory.at(name.text), O_WRONLY | O_CREAT | O_EXCL, 0600);
    home = Fd{static_cast<int>(opened)};
    co_await temporaries_.discard(name, directory);
  }
  StepResult step{home.get(), "create a copy of"};
  if (home) step = co_await copy_to(source, home.get());
  if (step.failed()) co_return Failure{static_cast<int>(-step.result), step.name, "a file with no name"};
  struct stat status {};
  const bool is_in_tier = tier && sys::fstat(home.get(), status) == 0;
  Transaction tx{table};
  if (is_in_tier) view::record_orphan(tx, view::Identity::of(status), view::Identity::of(shown));
  view::edit_mapping(tx, subject.real).move = view::Move::done;
  co_return Failure{};
}

}  // namespace sea::mover
