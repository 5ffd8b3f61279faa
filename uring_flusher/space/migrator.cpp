#include "uring_flusher/space/migrator.h"

#include <sys/socket.h>
#include <unistd.h>

#include <set>

#include "support/log.h"
#include "table/inode_map.h"
#include "uring_flusher/space/holders.h"
#include "uring_flusher/space/quiescence.h"
#include "view/migration/descriptor_swap.h"
#include "view/space.h"

namespace sea::mover {
namespace {

constexpr uint32_t kMoving = 0;
constexpr uint32_t kSwapping = 1;

// Opens a file again, even if its mode has changed since the job first did. Blocks.
long reopen(int fd, int flags) {
  const auto path = descriptor_path(fd);
  long opened = sys::open(AT_FDCWD, path.c_str(), flags | O_CLOEXEC);
  struct stat status {};
  if (opened != -EACCES || sys::fstat(fd, status) != 0) return opened;
  sys::chmod(AT_FDCWD, path.c_str(), (status.st_mode & 07777) | S_IRUSR | S_IWUSR);
  opened = sys::open(AT_FDCWD, path.c_str(), flags | O_CLOEXEC);
  sys::chmod(AT_FDCWD, path.c_str(), status.st_mode & 07777);
  return opened;
}

Fd listen_on_run_socket(const view::Table& table) {
  Fd listener{sys::status(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  sys::unlink(AT_FDCWD, std::string{table.directory()}.append(view::kSocketName).c_str());
  const bool listening =
      listener && view::reach_socket(table, SYS_bind, listener.get()) == 0 && listen(listener.get(), SOMAXCONN) == 0;
  return listening ? std::move(listener) : Fd{};
}

Done refuse(int connection) {
  send(connection, "", 1, MSG_NOSIGNAL);
  return {};
}

// Leaves what a later mover needs to serve the holders of the old copy.
void record_move(Transaction& tx, view::Identity old, Handle<Entry> name, view::Identity shown) {
  view::InodeMapping& stale = view::edit_mapping(tx, old);
  stale.local = {};
  stale.move = view::Move::done;
  stale.entry = name;
  stale.shown_inode = shown.inode;
}

}  // namespace

Task<> Migrator::serve() {
  const Fd listener = listen_on_run_socket(context_.table);
  can_swap_ = static_cast<bool>(listener);
  while (listener) {
    co_await context_.loop.readable(listener.get());
    Fd connection{accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
    if (connection) context_.loop.spawn(swap_descriptor(std::move(connection)));
  }
  co_return {};
}

// For a file that an earlier mover moved. Null if it cannot be found any more.
Task<std::shared_ptr<Migrator::Moved>> Migrator::take_over_move(int old) {
  view::Table& table = context_.table;
  auto moved = std::make_shared<Moved>();
  sys::fstat(old, moved->left_as);
  const view::Identity real = view::Identity::of(moved->left_as);
  const view::InodeMapping stale = table.read([&] { return table[view::find_mapping(table, real)]; });
  const std::optional<Placed> placed = read_entry(table, stale.entry);
  if (stale.move != view::Move::done || !placed) co_return nullptr;
  struct stat home {};
  if (placed->entry.local) {
    moved->home =
        open_local(table, table.read([&] { return table.handle(table[stale.entry.ref].local); })).value_or(Fd{});
    sys::fstat(moved->home.get(), home);
    moved->home_identity = view::Identity::of(home);
  } else {
    const OpenDirectory directory = co_await directories_.open(placed->parent, Directories::Purpose::search);
    if (!directory.fd) co_return nullptr;
    const long opened = co_await context_.loop.open(directory.at(placed->name), O_PATH | O_NOFOLLOW);
    moved->home = Fd{static_cast<int>(opened)};
    co_await context_.loop.stat({moved->home.get(), ""}, home);
  }
  view::present(table, home);
  if (!moved->home || home.st_ino != stale.shown_inode) co_return nullptr;
  moved->path = path_of(table, stale.entry);
  moved->emptied = true;
  moved->old = Fd{sys::open(AT_FDCWD, descriptor_path(old).c_str(), O_PATH | O_CLOEXEC)};
  moved_[key_of(real)] = moved;
  context_.loop.spawn(await_last_holder(real));
  co_return moved;
}

Task<> Migrator::swap_descriptor(Fd connection) {
  co_await context_.loop.readable(connection.get());
  Fd old{view::receive_descriptor(connection.get())};
  struct stat status {};
  if (!old || sys::fstat(old.get(), status) != 0) co_return {};
  const KeyedSemaphore::Permit pass = co_await one_at_a_time_.enter(kSwapping);
  const auto found = moved_.find(key_of(view::Identity::of(status)));
  std::shared_ptr<Moved> moved = found != moved_.end() ? found->second : nullptr;
  if (!moved) moved = co_await take_over_move(old.get());
  if (!moved) co_return refuse(connection.get());
  moved->next_look = 0;
  for (const Swap& earlier : moved->swaps) {
    if (!share_description(old.get(), earlier.old.get())) continue;
    view::send_descriptor(connection.get(), earlier.replacement.get());
    co_return {};
  }
  const int flags = sys::fcntl(old.get(), F_GETFL) & (O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_PATH);
  // A mover that has died gave others a replacement for this description, and their offset went with it.
  if (view::has_been_swapped(old.get()) && (flags & O_APPEND) == 0) co_return refuse(connection.get());
  const long offset = sys::seek(old.get(), 0, SEEK_CUR);
  const long opened = co_await context_.loop.call("reopen", [&] {
    const long fd = reopen(moved->home.get(), flags);
    if (fd >= 0 && offset > 0) sys::seek(static_cast<int>(fd), offset, SEEK_SET);
    return fd;
  });
  Fd replacement{static_cast<int>(opened)};
  if (!replacement) {
    const Failure error{-replacement.get(), "reopen", moved->path};
    context_.report_wrong_result(error.message() + ". The job had it open when it moved, and will get errors from it.");
    co_return refuse(connection.get());
  }
  view::send_descriptor(connection.get(), replacement.get());
  moved->swaps.push_back({std::move(old), std::move(replacement)});
  co_return {};
}

// From here on, a holder that comes to use the file waits.
bool Migrator::begin(const Subject& subject, Fd& source) {
  view::Table& table = context_.table;
  if (moved_.contains(key_of(subject.real))) return false;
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

Task<std::vector<std::string>> Migrator::obstacles(const std::vector<Subject>& subjects) {
  view::Table& table = context_.table;
  const std::vector<std::string> directories = tier_directories(table);
  const std::string library{table[table.settings().library]};
  const bool may_be_mapped = std::any_of(subjects.begin(), subjects.end(), [&](const Subject& subject) {
    const std::optional<Local> local = read_local(table, subject.local);
    return !local || local->mapping.ever_mapped();
  });
  std::vector<std::string> verdicts(subjects.size(), "a process that holds it is stopped, or stuck in the kernel");
  co_await context_.loop.call_locally("find holders", [&] {
    HolderMap holders = find_holders(directories, false);
    std::set<pid_t> processes;
    for (const Subject& subject : subjects) {
      for (const Holder& holder : holders_of(holders, key_of(subject.real))) processes.insert(holder.process);
    }
    if (!wait_for_quiescence({processes.begin(), processes.end()}, table.header().transferring_threads)) return 0;
    // Only now is it certain that no lock or mapping is about to be added.
    holders = find_holders(directories, may_be_mapped);
    for (size_t index = 0; index < subjects.size(); ++index)
      verdicts[index] =
          obstacle_to_moving(holders_of(holders, key_of(subjects[index].real)), subjects[index].lock_carrier, library);
    return 0;
  });
  co_return verdicts;
}

Task<Failure> Migrator::move(std::vector<Subject> subjects, std::optional<uint8_t> tier, bool free_room) {
  const KeyedSemaphore::Permit pass = co_await one_at_a_time_.enter(kMoving);
  last_obstacle_ = "it was renamed meanwhile, or Sea has no socket in the tier";
  if (!can_swap_) co_return Failure{Reason::in_use, "move", "an open file"};
  std::vector<Subject> begun;
  std::vector<Fd> sources;
  for (const Subject& subject : subjects) {
    Fd source;
    if (!begin(subject, source)) continue;
    begun.push_back(subject);
    sources.push_back(std::move(source));
  }
  if (begun.empty()) co_return Failure{};
  const std::vector<std::string> verdicts = co_await obstacles(begun);
  auto move_at = [&](size_t index) -> Task<Failure> {
    Failure error{Reason::in_use, "move", path_of(context_.table, begun[index].local)};
    if (!verdicts[index].empty()) last_obstacle_ = verdicts[index];
    if (verdicts[index].empty()) error = co_await move_one(begun[index], std::move(sources[index]), tier, free_room);
    if (error) abandon(begun[index]);
    co_return error;
  };
  co_return co_await try_in_parallel(begun.size(), kDepth, move_at);
}

Task<Failure> Migrator::move_one(Subject subject, Fd source, std::optional<uint8_t> tier, bool free_room) {
  auto moved = std::make_shared<Moved>();
  moved->path = path_of(context_.table, subject.local);
  Failure error;
  if (!subject.local) {
    error = co_await to_unnamed(subject, source.get(), tier, moved->home);
  } else if (tier) {
    error = co_await to_tier(subject.local, source.get(), *tier, moved->home);
  } else {
    error = co_await to_base(subject.local, moved->home);
  }
  if (error) co_return error;
  // Nothing has been awaited since the table changed, so no holder can have asked yet.
  log::debug("moved " + printable(moved->path) + " while it was open");
  if (free_room) {
    const Fd writable{static_cast<int>(reopen(source.get(), O_WRONLY))};
    moved->emptied = sys::call(SYS_ftruncate, writable.get(), 0) == 0;
  }
  struct stat home {};
  if (tier && sys::fstat(moved->home.get(), home) == 0) moved->home_identity = view::Identity::of(home);
  sys::fstat(source.get(), moved->left_as);
  moved->old = std::move(source);
  moved_[key_of(subject.real)] = moved;
  context_.loop.spawn(await_last_holder(subject.real));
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
  // The job may have renamed it meanwhile, or another node replaced it.
  if (!table.alive(local) ||
      (!is_cache && (!is_on_base(table, local.ref) || !placed->entry.version.matches(view::Version::of(status)))) ||
      !tx.reserve()) {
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
  record.real = view::Identity::of(status);
  record.access.end_move();
  view::edit_mapping(tx, record.real).local = local.ref;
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

Task<> Migrator::drop_spent_swaps(Moved& moved, const std::vector<Holder>& left) {
  // An earlier move's holders will ask with the replacements that they are about to be given.
  struct stat old {};
  sys::fstat(moved.old.get(), old);
  if (std::any_of(moved_.begin(), moved_.end(),
                  [&](const auto& other) { return other.second->home_identity == view::Identity::of(old); }))
    co_return {};
  for (size_t index = moved.swaps.size(); index-- > 0;) {
    if (any_shares_description(left, moved.swaps[index].old.get())) continue;
    const int replacement = moved.swaps[index].replacement.release();
    moved.swaps.erase(moved.swaps.begin() + static_cast<ptrdiff_t>(index));
    co_await context_.loop.close(replacement);
  }
  co_return {};
}

Task<Failure> Migrator::review_moves() {
  const KeyedSemaphore::Permit pass = co_await one_at_a_time_.enter(kSwapping);
  const std::vector<std::string> directories = tier_directories(context_.table);
  const auto moves = moved_;
  HolderMap holders;
  co_await context_.loop.call_locally("find holders", [&] { return holders = find_holders(directories, false), 0; });
  for (const auto& move : moves) co_await drop_spent_swaps(*move.second, holders_of(holders, move.first));
  co_return Failure{};
}

// Waits until nobody holds the old copy, and checks that nothing was written to it.
Task<> Migrator::await_last_holder(view::Identity real) {
  constexpr Nanoseconds kPoll = 10 * kMillisecond;
  view::Table& table = context_.table;
  const std::shared_ptr<Moved> moved = moved_.at(key_of(real));
  const std::vector<std::string> directories = tier_directories(table);
  for (Backoff backoff{kPoll, kSecond};;) {
    const Nanoseconds pause = backoff.next_pause();
    moved->next_look = sys::now() + pause;
    while (sys::now() < moved->next_look) co_await context_.loop.sleep(std::max(kPoll, pause / 20));
    const KeyedSemaphore::Permit pass = co_await one_at_a_time_.enter(kSwapping);
    HolderMap holders;
    co_await context_.loop.call_locally("find holders", [&] { return holders = find_holders(directories, false), 0; });
    const auto& left = holders_of(holders, key_of(real));
    co_await drop_spent_swaps(*moved, left);
    const bool only_readers =
        std::none_of(left.begin(), left.end(), [](const Holder& holder) { return holder.writes; });
    // An earlier move's holders will pass through this copy on their way.
    const bool on_the_way = std::any_of(moved_.begin(), moved_.end(),
                                        [&](const auto& other) { return other.second->home_identity == real; });
    if (!on_the_way && (left.empty() || (letting_readers_go_ && only_readers && !moved->emptied))) break;
  }
  const KeyedSemaphore::Permit pass = co_await one_at_a_time_.enter(kSwapping);
  struct stat status {};
  sys::fstat(moved->old.get(), status);
  if (status.st_size != moved->left_as.st_size ||
      to_nanoseconds(status.st_mtim) != to_nanoseconds(moved->left_as.st_mtim)) {
    context_.report_wrong_result(
        printable(moved->path) +
        " had to move while it was open, and the job went on writing to the old copy in a way that Sea "
        "cannot follow. The file is incomplete. Run again with a larger --tier, or a `direct` rule for it.");
  }
  {
    Transaction tx{table};
    view::remove_mapping(tx, real);
    --table.header().migrations_open;
  }
  for (Swap& swap_descriptor : moved->swaps) co_await context_.loop.close(swap_descriptor.replacement.release());
  co_await context_.loop.close(moved->home.release());
  moved_.erase(key_of(real));
  co_return {};
}

}  // namespace sea::mover
