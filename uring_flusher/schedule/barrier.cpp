#include "uring_flusher/schedule/barrier.h"

#include <malloc.h>

#include "support/log.h"
#include "uring_flusher/space/evictor.h"

namespace sea::mover {

void Barrier::Tally::add(const IoError& outcome) {
  if (outcome && !error) error = outcome;
  if (!outcome && progress != nullptr) ++progress->changes_done;
}

Task<> Barrier::flush_all(const std::vector<Handle<Entry>>& directories, const std::vector<Handle<Local>>& files,
                          FlushOptions options, Tally& tally) {
  auto flush_at = [&](size_t index) -> Task<> {
    IoError error;
    if (index < directories.size()) {
      const OpenDirectory made = co_await crew_.directories.open(directories[index], Directories::Purpose::itself);
      error = made.error;
    } else {
      error = co_await crew_.flusher.flush(files[index - directories.size()], options);
    }
    tally.add(error);
    co_return {};
  };
  co_await in_parallel(directories.size() + files.size(), kDepth, flush_at);
  co_return {};
}

// After a failure, only what this run put on the base is removed: that may be the room which is needed.
Task<> Barrier::remove_all(const Batch& batch, Tally& tally) {
  const bool all_saved = !tally.error;
  for (size_t depth = batch.removals.size(); depth-- > 0;) {
    const std::vector<Handle<Entry>>& level = batch.removals[depth];
    auto remove_at = [&](size_t index) -> Task<> {
      const std::optional<Placed> placed = read_entry(context_.table, level[index]);
      if (placed && !all_saved && (placed->entry.precious() || placed->entry.kept)) co_return {};
      const IoError error = co_await crew_.remover.remove(level[index]);
      tally.add(error);
      co_return {};
    };
    co_await in_parallel(level.size(), kDepth, remove_at);
  }
  co_return {};
}

Task<IoError> Barrier::run(const Batch& batch, bool insist, Progress* progress) {
  // A dead run's times may be from before the node restarted.
  const FlushOptions options{batch.scratch_too, insist, context_.recovering ? kNever : sys::now()};
  const std::vector<Handle<Entry>> no_directories;
  Tally tally{{}, progress};
  co_await flush_all(batch.directories, batch.additions, options, tally);
  if (batch.packs && !tally.error) tally.error = co_await crew_.packer.pack(batch.packs_top);
  // A wiped tier has lost files for good. What survives is saved beside what it would have replaced.
  if (!tally.error && !batch.replacements.empty()) tally.error = co_await sync();
  if (!tally.error || context_.files_lost) co_await flush_all(no_directories, batch.replacements, options, tally);
  if (!tally.error && batch.destroys) tally.error = co_await sync();
  co_await remove_all(batch, tally);

  co_return tally.error;
}

Task<IoError> Barrier::sync(Nanoseconds as_of) {
  IoError error = co_await crew_.in_place.sync(as_of);
  if (!error) error = co_await crew_.directories.sync();
  co_return error;
}

Task<IoError> Barrier::flush_earlier() {
  Batch batch = crew_.scheduler.select(false, false, [](Ref<Entry>) { return true; });
  batch.packs = true;
  IoError error = co_await run(batch, true);
  if (!error) error = co_await sync();
  if (!error && check_for_wipe(context_))
    error = {EIO, "save what the job wrote to", std::string{context_.table.directory()}};
  co_return error;
}

Task<IoError> Barrier::run_part(Batch batch, bool insist) {
  IoError error;
  if (batch.destroys) error = co_await flush_earlier();
  if (!error) error = co_await run(batch, insist);
  co_return error;
}

Task<IoError> Barrier::evict_or_migrate(std::vector<Handle<Local>> locals) {
  view::Table& table = context_.table;
  std::vector<Migrator::Subject> open;
  for (const Handle<Local> local : evict(context_, locals)) {
    if (const std::optional<Local> record = read_local(table, local)) open.push_back({record->real, local});
  }
  IoError error;
  if (!open.empty()) error = co_await crew_.migrator.move(std::move(open), std::nullopt, false);
  co_return error;
}

Task<IoError> Barrier::drop_cache_file(Handle<Entry> entry) {
  constexpr int kMostAttempts = 3;
  view::Table& table = context_.table;
  const auto copy_now = [&] {
    return table.read([&] { return table.alive(entry) ? table.handle(table[entry.ref].copy) : Handle<Local>{}; });
  };
  IoError error;
  for (int attempt = 0; attempt < kMostAttempts && copy_now(); ++attempt)
    error = co_await evict_or_migrate(std::vector(1, copy_now()));
  if (!copy_now()) co_return IoError{};
  context_.compromised = true;
  log::error(printable(path_of(table, entry)) +
             " is changing on the base, but the job has a prefetched copy of it open, which will not show that (" +
             (error.code == EBUSY ? crew_.migrator.last_obstacle() : error.message()) +
             "). Run again with a `direct` rule for this file.");
  Transaction tx{table};
  if (table.alive(entry)) view::free_cache_file(tx, entry.ref);
  co_return IoError{};
}

Task<IoError> Barrier::finish_directories(const Goal& goal) {
  // Reaching a directory can take a permission that one above has just given up, hence a second pass.
  constexpr int kMostPasses = 3;
  Tally tally;
  for (int pass = 0; pass < kMostPasses && !tally.error; ++pass) {
    const auto levels = unfinished_directories(context_.table, goal.top, goal.flush_and_evict);
    for (size_t depth = levels.size(); depth-- > 0;) {
      auto finish_at = [&](size_t index) -> Task<> {
        const IoError error = co_await crew_.directories.finish(levels[depth][index], goal.flush_and_evict);
        tally.add(error);
        co_return {};
      };
      co_await in_parallel(levels[depth].size(), kDepth, finish_at);
    }
    if (levels.empty()) break;
  }
  co_return tally.error;
}

bool Barrier::is_all_evicted(const Goal& goal) {
  view::Table& table = context_.table;
  Transaction tx{table};
  bool level = true;
  for_each_entry(table, goal.top, [&](Ref<Entry> ref) {
    const Entry& entry = tx[ref];
    const bool is_local = entry.local && (tx[entry.local].kind != Kind::directory || tx[entry.local].dirty());
    level &= !entry.removed && !entry.copy && (!is_local || tx[entry.directory].sealed);
  });
  if (level && !goal.top) tx.edit_state().handed_over = true;
  return level;
}

Task<IoError> Barrier::reach(Goal goal) {
  constexpr int kMostPasses = 5;
  for (int pass = 1;; ++pass) {
    IoError error = co_await crew_.temporaries.sweep();
    if (error && context_.recovering) co_return error;  // renames are still in doubt
    Batch batch = plan(context_.table, goal);
    if (goal.top) {
      error = co_await run_part(std::move(batch), true);
    } else {
      malloc_trim(0);  // the table grows as files reach the base, and planning has just freed much of the heap
      progress_ = {batch.directories.size() + batch.files() + batch.tombstones(), 0, batch.bytes,
                   crew_.copier.bytes_copied()};
      error = co_await run(batch, true, &progress_);
    }
    if (!error && goal.flush_and_evict) error = co_await evict_or_migrate(local_files(context_.table, goal.top));
    IoError last_error;
    if (goal.durable) last_error = co_await sync();
    if (!last_error && (goal.durable || goal.flush_and_evict)) last_error = co_await finish_directories(goal);
    if (error || last_error) co_return error ? error : last_error;
    if (!goal.flush_and_evict || is_all_evicted(goal)) co_return IoError{};
    if (pass == kMostPasses)
      co_return IoError{EBUSY, "hand over", goal.top ? path_of(context_.table, goal.top) : "the job's files"};
  }
}

}  // namespace sea::mover
