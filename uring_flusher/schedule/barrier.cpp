#include "uring_flusher/schedule/barrier.h"

#include <malloc.h>

#include "uring_flusher/schedule/ordered_flush.h"

namespace sea::mover {
namespace {

Failure count_if_done(Failure failure, Barrier::Progress* progress) {
  if (!failure && progress != nullptr && progress->changes_done < progress->changes) ++progress->changes_done;
  return failure;
}

}  // namespace

Task<Failure> Barrier::flush_phase(const std::vector<Handle<Entry>>& directories,
                                   const std::vector<Handle<Local>>& files, FlushOptions options,
                                   std::vector<Handle<Local>>& too_early, Progress* progress) {
  auto flush_at = [&](size_t index) -> Task<Failure> {
    if (index < directories.size()) {
      const OpenDirectory made = co_await directories_.open(directories[index], Directories::Purpose::itself);
      co_return count_if_done(made.error, progress);
    }
    const Handle<Local> file = files[index - directories.size()];
    const Failure failure = co_await flusher_.flush(file, options);
    if (failure.reason != Reason::too_early) co_return count_if_done(failure, progress);
    too_early.push_back(file);
    co_return Failure{};
  };
  co_return co_await try_in_parallel(directories.size() + files.size(), context_.shares.depth, flush_at);
}

// The job goes on meanwhile. If it deletes a dirty file, what that held may be in a file that is not in the batch, and
// so it may be if it replaces something anew. Then all that it has written by now must go first.
Task<Failure> Barrier::flush_files(Batch& batch, bool insist, Progress* progress) {
  constexpr int kMostPasses = 8;  // a job could keep that up for ever
  view::Table& table = context_.table;
  for (int pass = 1;; ++pass) {
    std::vector<Handle<Local>> too_early;
    const auto is_overtaken = [&] {
      const bool has_deleted = table.read([&] { return table.state().abandoned_at; }) >= batch.as_of;
      return pass < kMostPasses && (!too_early.empty() || (batch.destroys && has_deleted));
    };
    FlushOptions options{batch.scratch_too, insist, sys::now(), 0};
    Failure failure = co_await flush_phase(batch.directories, batch.additions, options, too_early, progress);
    if (batch.packs && !failure) failure = co_await packer_.pack(batch.packs_top);
    if (!is_overtaken()) {
      batch.replacements.insert(batch.replacements.end(), too_early.begin(), too_early.end());
      too_early.clear();
      if (!failure && !batch.replacements.empty()) failure = co_await sync();
      // A wiped tier has lost files for good. What survives is flushed beside what it would have replaced.
      if (failure && !context_.has_lost_files()) co_return failure;
      options.replaces_until = pass < kMostPasses ? batch.as_of : kNever;
      batch.directories.clear();
      const Failure replacing =
          co_await flush_phase(batch.directories, batch.replacements, options, too_early, progress);
      if (!failure) failure = replacing;
      if (!failure) batch.replacements.clear();
      if (!is_overtaken()) co_return failure;
    }
    if (failure) co_return failure;
    Batch earlier = select_earlier();
    batch.additions = std::move(earlier.additions);
    for (const auto* files : {&earlier.replacements, &too_early})
      batch.replacements.insert(batch.replacements.end(), files->begin(), files->end());
    batch.as_of = earlier.as_of;
    batch.destroys = insist = true;
  }
}

// After a failure, only what cannot be the last of an original is removed: that may be the room which is needed.
Task<Failure> Barrier::remove_all(const Batch& batch, bool all_flushed, Progress* progress) {
  view::Table& table = context_.table;
  Failure first;
  for (size_t depth = batch.removals.size(); depth-- > 0;) {
    const std::vector<Handle<Entry>>& level = batch.removals[depth];
    auto remove_at = [&](size_t index) -> Task<Failure> {
      const bool is_guarded = table.read([&] { return view::may_hold_original(table, table[level[index].ref]); });
      if (is_guarded && !(all_flushed && batch.destroys)) co_return Failure{};
      const Failure failure = co_await remover_.remove(level[index], is_guarded ? batch.as_of : sys::now());
      co_return count_if_done(failure, progress);
    };
    const Failure failure = co_await try_in_parallel(level.size(), context_.shares.depth, remove_at);
    if (!first) first = failure;
  }
  co_return first;
}

Task<Failure> Barrier::run(Batch batch, bool insist, Progress* progress) {
  Failure failure = co_await flush_files(batch, insist, progress);
  if (failure.is_for_lack_of_room()) {
    const bool has_helped = co_await flush_in_order(batch.as_of);
    if (has_helped) failure = co_await flush_files(batch, insist, progress);
  }
  if (!failure && batch.destroys) failure = co_await sync();
  const Failure removing = co_await remove_all(batch, !failure, progress);
  co_return failure ? failure : removing;
}

Task<bool> Barrier::flush_in_order(Nanoseconds until) {
  const Nanoseconds asked_at = sys::now();
  const KeyedSemaphore::Permit pass = co_await one_in_order_.enter();
  // A full base fails many flushes at once, and one try answers for them all.
  if (order_failed_at_ > asked_at) co_return false;
  const auto make_durable = [&] { return sync(); };
  OrderedFlush flush{context_, scheduler_, flusher_, remover_, make_durable};
  const Failure failure = co_await flush.run(until);
  if (failure) order_failed_at_ = sys::now();
  co_return !failure;
}

Task<Failure> Barrier::sync(Nanoseconds as_of) {
  Failure failure = co_await in_place_.sync(as_of);
  if (!failure) failure = co_await directories_.sync();
  co_return failure;
}

Batch Barrier::select_earlier() {
  return scheduler_.select(false, false, [](Ref<Entry>) { return true; });
}

Task<Failure> Barrier::flush_earlier() {
  Batch batch = select_earlier();
  batch.packs = batch.destroys = true;
  const Failure failure = co_await run(std::move(batch), true);
  context_.check_for_wipe();
  if (failure || !context_.has_lost_files()) co_return failure;
  co_return Failure{EIO, "save what the job wrote to", std::string{context_.table.directory()}};
}

Task<Failure> Barrier::run_part(Batch batch, bool insist) {
  Failure failure;
  if (batch.destroys) failure = co_await flush_earlier();
  if (!failure) failure = co_await run(std::move(batch), insist);
  co_return failure;
}

Task<Failure> Barrier::finish_directories(const Goal& goal) {
  // Reaching a directory can take a permission that one above has just given up, hence a second pass.
  constexpr int kMostPasses = 3;
  Failure first;
  for (int pass = 0; pass < kMostPasses && !first; ++pass) {
    const auto levels = unfinished_directories(context_.table, goal.top, goal.evict);
    for (size_t depth = levels.size(); depth-- > 0;) {
      auto finish_at = [&](size_t index) { return directories_.finish(levels[depth][index], goal.evict); };
      const Failure failure = co_await try_in_parallel(levels[depth].size(), context_.shares.depth, finish_at);
      if (!first) first = failure;
    }
    if (levels.empty()) break;
  }
  co_return first;
}

bool Barrier::is_all_evicted(const Goal& goal) {
  Transaction tx{context_.table};
  const uint32_t changes = tx.table().state().local_changes;
  bool level = true;
  view::walk(tx, goal.top, [&](Ref<Entry> ref) {
    const Entry& entry = tx[ref];
    const bool is_local = entry.local && (tx[entry.local].kind != Kind::directory || tx[entry.local].is_dirty());
    level &= !entry.state.is_tombstone() && (!entry.cache_file || goal.keeps_copies) &&
             (!is_local || tx[entry.directory].pack.is_sealed());
  });
  if (level && !goal.top) tx.edit_state().level_as_of = changes;
  return level;
}

Task<Failure> Barrier::reach(Goal goal) {
  constexpr int kMostPasses = 5;
  for (int pass = 1;; ++pass) {
    Failure error = co_await temporaries_.sweep();
    if (error && context_.recovering) co_return error;  // renames are still in doubt
    Batch batch = plan(context_.table, goal);
    if (goal.top) {
      error = co_await run_part(std::move(batch), true);
    } else {
      malloc_trim(0);  // the table grows as files reach the base, and planning has just freed much of the heap
      progress_ = {batch.directories.size() + batch.files() + batch.tombstones(), 0, batch.bytes,
                   copier_.bytes_copied()};
      error = co_await run(std::move(batch), true, &progress_);
    }
    if (!error && goal.evict) {
      std::vector<Handle<Local>> files = local_files(context_.table, goal.top);
      if (goal.keeps_copies) std::erase_if(files, [&](Handle<Local> file) { return evictor_.may_keep_copy(file); });
      error = co_await evictor_.evict_or_migrate(std::move(files));
    }
    Failure last_error;
    if (goal.durable) last_error = co_await sync();
    if (!last_error && (goal.durable || goal.evict)) last_error = co_await finish_directories(goal);
    if (error || last_error) co_return error ? error : last_error;
    if (!goal.evict || is_all_evicted(goal)) co_return Failure{};
    if (pass == kMostPasses)
      co_return Failure{Reason::in_use, "flush and evict",
                        goal.top ? path_of(context_.table, goal.top) : "the job's files"};
  }
}

}  // namespace sea::mover
