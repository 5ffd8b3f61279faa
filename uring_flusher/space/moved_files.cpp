#include "uring_flusher/space/moved_files.h"

#include <sys/socket.h>

#include <set>

#include "support/files.h"
#include "table/inode_map.h"
#include "uring_flusher/space/holders.h"
#include "view/migration/descriptor_swap.h"

namespace sea::mover {
namespace {

constexpr Nanoseconds kSoonestReview = 10 * kMillisecond;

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

}  // namespace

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

Task<> MovedFiles::serve() {
  const Fd listener = listen_on_run_socket(context_.table);
  is_serving_ = static_cast<bool>(listener);
  while (listener) {
    KeyedSemaphore::Permit accepted = co_await connections_.enter();
    co_await context_.loop.readable(listener.get());
    Fd connection{sys::status(SYS_accept4, listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
    if (is_out_of_descriptors(connection.get())) co_await context_.loop.sleep(kSoonestReview);
    if (connection) context_.loop.spawn(swap_descriptor(std::move(connection), std::move(accepted)));
  }
  co_return {};
}

void MovedFiles::add(std::shared_ptr<Moved> moved) {
  const FileKey key = key_of(view::Identity::of(moved->left_as));
  moved_[key] = std::move(moved);
  note_change();
  if (!std::exchange(is_watching_, true)) context_.loop.spawn(watch());
}

// For a file that an earlier mover moved. Null if it cannot be found any more.
Task<std::shared_ptr<MovedFiles::Moved>> MovedFiles::take_over_move(int old) {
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
  add(moved);
  co_return moved;
}

// A holder that gets no answer asks again, so that is all that a lack of descriptors leads to.
Task<> MovedFiles::swap_descriptor(Fd connection, KeyedSemaphore::Permit accepted) {
  // Parameters would last until the loop sweeps this task away.
  const KeyedSemaphore::Permit held = std::move(accepted);
  const Fd socket = std::move(connection);
  co_await context_.loop.readable(socket.get());
  const KeyedSemaphore::Permit pass = co_await one_at_a_time_.enter();
  note_change();
  Fd old{view::receive_descriptor(socket.get())};
  struct stat status {};
  if (!old || sys::fstat(old.get(), status) != 0) co_return {};
  const auto found = moved_.find(key_of(view::Identity::of(status)));
  std::shared_ptr<Moved> moved = found != moved_.end() ? found->second : nullptr;
  if (!moved) moved = co_await take_over_move(old.get());
  if (!moved) co_return refuse(socket.get());
  for (const Swap& earlier : moved->swaps) {
    if (!share_description(old.get(), earlier.old.get())) continue;
    view::send_descriptor(socket.get(), earlier.replacement.get());
    co_return {};
  }
  const int flags = sys::fcntl(old.get(), F_GETFL) & view::kCarriedFlags;
  // Others have a replacement for this description that this mover did not give them, and their offset went with it.
  if (view::has_been_swapped(old.get()) && (flags & O_APPEND) == 0) co_return refuse(socket.get());
  const long offset = sys::seek(old.get(), 0, SEEK_CUR);
  const long opened = co_await context_.loop.call("reopen", [&] {
    const long fd = reopen(moved->home.get(), flags);
    if (fd >= 0 && offset > 0) sys::seek(static_cast<int>(fd), offset, SEEK_SET);
    return fd;
  });
  if (is_out_of_descriptors(opened)) co_return {};
  Fd replacement{static_cast<int>(opened)};
  if (!replacement) {
    const Failure error{-replacement.get(), "reopen", moved->path};
    context_.report_wrong_result(error.message() + ". The job had it open when it moved, and will get errors from it.");
    co_return refuse(socket.get());
  }
  view::send_descriptor(socket.get(), replacement.get());
  if ((flags & O_ACCMODE) != O_RDONLY) moved->owes_close = false;
  moved->swaps.push_back({std::move(old), std::move(replacement)});
  // Where a file is open many times over, its swaps outgrow what was set aside for it.
  if (++swaps_since_look_ > context_.shares.moves) co_await let_go_of_spent();
  co_return {};
}

void MovedFiles::let_readers_go() {
  letting_readers_go_ = true;
  note_change();
}

void MovedFiles::note_change() {
  ++changes_;
  news_.ring();
}

void MovedFiles::report_stranded(const std::string& path) const {
  struct stat status {};
  sys::stat(AT_FDCWD, path.c_str(), status, 0);
  const auto found = moved_.find(key_of(view::Identity::of(status)));
  context_.report_wrong_result(
      (found != moved_.end() ? printable(found->second->path) : "a file") + " had to move while it was open, and " +
      printable(path) + " could not follow it, so the job may have used the old copy or got errors. Run again with a " +
      "higher `ulimit -n`, a larger --tier, or a `direct` rule for the file.");
}

// Looks soon after each move or swap, and ever more rarely while nothing happens. Holders wait during a look, so the
// looks take only a small part of the time however many files are open.
Task<> MovedFiles::watch() {
  for (Nanoseconds pause = 0; !moved_.empty();) {
    co_await context_.loop.sleep(std::clamp(4 * last_look_took_, kSoonestReview, kSecond));
    const uint64_t changes = changes_;
    static_cast<void>(co_await review());
    pause = std::min(2 * pause + kSoonestReview, kSecond);
    for (const Nanoseconds end = sys::now() + pause; changes_ == changes && !moved_.empty() && sys::now() < end;)
      co_await news_.until(end);
    if (changes_ != changes) pause = 0;
  }
  is_watching_ = false;
  co_return {};
}

Task<Failure> MovedFiles::review() {
  const KeyedSemaphore::Permit pass = co_await one_at_a_time_.enter();
  if (!moved_.empty()) co_await let_go_of_spent();
  co_return Failure{};
}

// Needs the permit, so that no swap is under way.
Task<> MovedFiles::let_go_of_spent() {
  const std::vector<std::string> directories = tier_directories(context_.table);
  const auto moves = moved_;  // the look says nothing of those that move during it
  const Nanoseconds started = sys::now();
  HolderMap holders;
  const long missed = co_await context_.loop.call_locally("find holders", [&] {
    const size_t before = reads_without_descriptor();
    holders = find_holders(directories, false);
    return static_cast<long>(reads_without_descriptor() - before);
  });
  last_look_took_ = sys::now() - started;
  swaps_since_look_ = 0;
  if (missed > 0) co_return {};

  // An earlier move's holders will pass through these copies, and ask with the replacements that they were given.
  std::set<FileKey> on_the_way;
  for (const auto& move : moved_) on_the_way.insert(key_of(move.second->home_identity));
  std::vector<Fd> spent;
  std::vector<FileKey> ended;
  for (const auto& [key, moved] : moves) {
    if (on_the_way.contains(key)) continue;
    const std::vector<Holder>& left = holders_of(holders, key);
    const bool only_readers = std::ranges::none_of(left, &Holder::writes);
    const bool is_over = left.empty() || (letting_readers_go_ && only_readers && !moved->emptied);
    for (Swap& swap : moved->swaps) {
      if (is_over || !any_shares_description(left, swap.old.get())) spent.push_back(std::move(swap.replacement));
    }
    std::erase_if(moved->swaps, [](const Swap& swap) { return !swap.replacement; });
    if (only_readers && !is_over && (sys::fcntl(moved->home.get(), F_GETFL) & O_ACCMODE) == O_WRONLY) {
      if (Fd path{static_cast<int>(reopen(moved->home.get(), O_PATH))}) moved->home = std::move(path);
    }
    if (!is_over) continue;
    finish(*moved);
    if (moved->owes_close) {
      const int home = moved->home.get();
      const long opened = co_await context_.loop.call("reopen", [&] { return reopen(home, O_WRONLY | O_NONBLOCK); });
      if (opened >= 0) spent.emplace_back(static_cast<int>(opened));
    }
    spent.push_back(std::move(moved->home));
    ended.push_back(key);
  }
  auto close_at = [&](size_t index) -> Task<> {
    co_await context_.loop.close(spent[index].release());
    co_return {};
  };
  co_await in_parallel(spent.size(), kDepth, close_at);
  for (const FileKey& key : ended) moved_.erase(key);
  if (!ended.empty()) note_change();
  co_return {};
}

// Nobody holds the old copy any more. Checks that nothing was written to it.
void MovedFiles::finish(const Moved& moved) {
  struct stat status {};
  sys::fstat(moved.old.get(), status);
  if (status.st_size != moved.left_as.st_size ||
      to_nanoseconds(status.st_mtim) != to_nanoseconds(moved.left_as.st_mtim)) {
    context_.report_wrong_result(
        printable(moved.path) +
        " had to move while it was open, and the job went on writing to the old copy in a way that Sea "
        "cannot follow. The file is incomplete. Run again with a larger --tier, or a `direct` rule for it.");
  }
  Transaction tx{context_.table};
  view::remove_mapping(tx, view::Identity::of(moved.left_as));
  --context_.table.header().migrations_open;
}

}  // namespace sea::mover
