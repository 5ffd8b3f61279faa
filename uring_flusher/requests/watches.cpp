#include "uring_flusher/requests/watches.h"

#include <unistd.h>

#include <set>
#include <sstream>

#include "support/files.h"
#include "support/log.h"
#include "support/processes.h"

namespace sea::mover {
namespace {

struct KernelWatches {
  bool is_complete = false;
  bool has_watcher = false;
  std::set<uint64_t> inodes;
};

// Blocks. A watch outlives the process that made it if a child has the descriptor, so every process is looked at.
KernelWatches find_kernel_watches(pid_t supervisor) {
  constexpr std::string_view kInode = " ino:";
  KernelWatches found;
  const size_t missed = reads_without_descriptor();
  for (const pid_t process : own_processes()) {
    for (const std::string& fd : list_directory(proc_path(process, "/fd"))) {
      const std::string kind = read_link(proc_path(process, "/fd/" + fd));
      if (kind != "anon_inode:inotify" && kind != "anon_inode:[fanotify]") continue;
      found.has_watcher = true;
      std::istringstream lines{read_file(proc_path(process, "/fdinfo/" + fd)).value_or("")};
      for (std::string line; std::getline(lines, line);) {
        if (line.find(kInode) == std::string::npos) continue;
        std::string_view number = after(line, line.find(kInode) + kInode.size());
        found.inodes.insert(take_number(number, 16));
      }
    }
  }
  const auto is_hidden = [](pid_t process) {
    return sys::call(SYS_faccessat, AT_FDCWD, proc_path(process, "/fd").c_str(), R_OK) == -EACCES &&
           is_running(process);
  };
  found.is_complete = !list_directory("/proc/self/fdinfo").empty() &&
                      std::ranges::none_of(descendants_of(supervisor, getpid()), is_hidden) &&
                      reads_without_descriptor() == missed;
  return found;
}

// What the base lacks of the names in a directory, and their local files.
Batch plan_children(view::Table& table, Handle<Entry> directory, std::vector<Handle<Local>>& files) {
  Batch batch{.scratch_too = true};
  std::set<uint32_t> seen;
  std::vector<Handle<Entry>> removed;
  Transaction tx{table};
  view::for_each_child(tx, directory, [&](Ref<Entry> ref) {
    const Entry& entry = tx[ref];
    if (entry.state.is_tombstone() || (entry.directory && view::kind_in_view(table, entry) != Kind::directory))
      removed.push_back(table.handle(ref));
    const Ref<Local> local = entry.local ? entry.local : entry.cache_file;
    if (!local || !seen.insert(tx[local].serial).second) return;
    if (entry.local) batch.add_local(table, local);
    if (tx[local].kind != Kind::directory) files.push_back(table.handle(local));
  });
  for (const Handle<Entry> top : removed) {
    view::walk(tx, top, [&](Ref<Entry> ref) {
      if (tx[ref].state.is_tombstone()) batch.add_tombstone(table, ref);
    });
  }
  return batch;
}

}  // namespace

Task<Failure> Watches::begin(Handle<Entry> entry) {
  view::Table& table = context_.table;
  const bool is_directory = table.read([&] { return view::is_live_directory(table, entry); });
  const Goal whole{.top = entry, .scratch_too = true, .evict = true};
  watched_[entry.serial] = entry;
  ++beginning_;
  Failure error;
  if (is_directory) error = co_await clear_directory(entry);
  if (!is_directory) error = co_await barrier_.reach(whole);
  --beginning_;
  directories_.close_all();  // the kernel does not tell of a directory's removal while it, or one below it, is open
  if (is_directory && error.reason == Reason::in_use)
    context_.warn_of_file(printable(error.path) +
                          " is in use and cannot leave its tier, so a watcher of its directory hears of changes to it "
                          "only when it is flushed. A `direct` rule for it avoids that.");
  if (!std::exchange(is_reviewing_, true)) context_.loop.spawn(review());
  co_return error;
}

Task<Failure> Watches::clear_directory(Handle<Entry> directory) {
  constexpr int kMostPasses = 5;
  view::Table& table = context_.table;
  Failure error;
  if (table.read([&] { return view::is_new_directory(table, table[directory.ref]); })) {
    const OpenDirectory made = co_await directories_.open(directory, Directories::Purpose::itself);
    error = made.error;
  }
  // The job can still write to a file until it has left its tier.
  for (int pass = 0; pass < kMostPasses && !error; ++pass) {
    std::vector<Handle<Local>> files;
    Batch batch = plan_children(table, directory, files);
    if (batch.empty() && files.empty()) break;
    error = co_await barrier_.run_part(std::move(batch), true);
    if (!error) error = co_await evictor_.evict_or_migrate(std::move(files));
  }
  // The copy of a file that the job has removed may still be on its way.
  for (Backoff backoff{kMillisecond, 5 * kMillisecond, kSecond}; !error && !backoff.has_timed_out() && table.read([&] {
         return view::directory_of(table, directory.ref).temporaries > 0;
       });)
    co_await context_.loop.sleep(backoff.next_pause());
  co_return error;
}

// A mark goes only after two looks have missed its watch, since a descriptor can pass between processes during one.
Task<> Watches::review() {
  constexpr Nanoseconds kShortestPause = 250 * kMillisecond;
  constexpr int kPauseInLooks = 200;
  view::Table& table = context_.table;
  for (Nanoseconds took = 0; !watched_.empty() && table.state().phase == view::Phase::caching;) {
    co_await context_.loop.sleep(std::clamp(kPauseInLooks * took, kShortestPause, 30 * kSecond));
    directories_.close_all();
    const Nanoseconds started = sys::now();
    KernelWatches found;
    co_await context_.loop.call_locally("find watches",
                                        [&] { return found = find_kernel_watches(table.settings().supervisor), 0; });
    took = sys::now() - started;
    if (!found.is_complete || beginning_ > 0) continue;
    Transaction tx{table};
    std::erase_if(watched_, [&](const auto& each) {
      tx.yield();
      const Ref<Entry> ref = each.second.ref;
      if (!table.alive(each.second) || !tx[ref].is_watched() || tx[ref].watch == view::Watch::lasting) return true;
      const bool is_seen = found.inodes.contains(tx[ref].version.inode);
      knows_numbers_ |= is_seen;
      const view::Watch next = is_seen || (found.has_watcher && !knows_numbers_) ? view::Watch::held
                               : tx[ref].watch == view::Watch::held              ? view::Watch::unseen
                                                                                 : view::Watch::none;
      if (next != tx[ref].watch) tx.edit(ref).watch = next;
      return next == view::Watch::none;
    });
  }
  is_reviewing_ = false;
  co_return {};
}

}  // namespace sea::mover
