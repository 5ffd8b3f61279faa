#include "uring_flusher/schedule/barrier.h"

#include <malloc.h>

#include "support/backoff.h"
#include "table/rules.h"
#include "uring_flusher/schedule/ordered_flush.h"

namespace sea::mover {

Task<Failure> Barrier::make_pass(const Batch& batch, bool insist, Progress* progress, Batch* rest, bool is_last) {
  const auto make_durable = [&] { return batch.is_for_peer ? sync() : sync_to_destroy(); };
  const auto count = [&] {
    if (progress != nullptr && progress->changes_done < progress->changes) ++progress->changes_done;
  };
  BatchPass pass{context_, flusher_, remover_, batch, {insist, scheduler_.floor(), is_last, make_durable, count}};
  const Failure failure = co_await pass.run();
  if (rest != nullptr) *rest = pass.take_rest();
  co_return failure;
}

// An archive replaces one whose members may now be in any new file, and may itself hold anything that was given up.
Task<Failure> Barrier::pack_first(const Batch& batch, bool insist, Progress* progress) {
  if (!batch.packs || !view::has_packs(context_.table)) co_return Failure{};
  const Batch additions{.directories = batch.directories, .files = batch.files, .scratch_too = batch.scratch_too};
  Failure failure = co_await make_pass(additions, insist, progress);
  if (!failure) failure = co_await packer_.pack(batch.packs_top);
  co_return failure;
}

// The job goes on meanwhile. If it deletes a dirty file, what that held may be in a file that is not in the batch, and
// so it may be if it replaces something anew. Then all that it has written by now must go first.
Task<Failure> Barrier::make_changes(const Batch& batch, bool insist, Progress* progress) {
  constexpr int kMostPasses = 8;  // a job could keep that up for ever
  Batch rest;
  Batch next;
  for (int pass = 1;; ++pass) {
    const Batch& current = pass == 1 ? batch : next;
    const Failure packing = co_await pack_first(current, insist, progress);
    if (packing && !context_.has_lost_files()) co_return packing;
    const Failure failure = co_await make_pass(current, insist, progress, &rest, pass == kMostPasses);
    const bool is_overtaken = !rest.empty() || (current.destroys && current.is_outdated(context_.table));
    if (packing || failure || !is_overtaken || pass == kMostPasses) co_return packing ? packing : failure;
    next = select_earlier();
    next.files.insert(next.files.end(), rest.files.begin(), rest.files.end());
    std::ranges::sort(next.files, {}, &Handle<Local>::serial);
    next.files.erase(std::unique(next.files.begin(), next.files.end()), next.files.end());
    next.removals = std::move(rest.removals);
    next.scratch_too = batch.scratch_too;
    next.packs = batch.packs;
    next.packs_top = batch.packs_top;
    next.destroys = insist = true;
  }
}

Task<Failure> Barrier::run(Batch batch, bool insist, Progress* progress) {
  Failure failure = co_await make_changes(batch, insist, progress);
  if (failure.is_for_lack_of_room()) {
    const bool has_helped = co_await flush_in_order(batch.as_of);
    if (has_helped) failure = co_await make_changes(batch, insist, progress);
  }
  if (!failure) co_return failure;
  // What cannot be the last of an original is removed all the same: that may be the room which is needed.
  const Batch cleanup{.removals = std::move(batch.removals)};
  static_cast<void>(co_await make_pass(cleanup, insist, progress));
  co_return failure;
}

Task<bool> Barrier::flush_in_order(Nanoseconds until) {
  const Nanoseconds asked_at = sys::now();
  const KeyedSemaphore::Permit pass = co_await one_in_order_.enter();
  // A full base fails many flushes at once, and one try answers for them all.
  if (order_failed_at_ > asked_at) co_return false;
  const auto make_durable = [&] { return sync_to_destroy(); };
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

Task<Failure> Barrier::sync_to_destroy(Nanoseconds as_of) {
  view::PeerChannel& peers = context_.table.header().peers;
  if (context_.table.settings().company == view::Company::peers && !context_.has_lost_files()) {
    const Nanoseconds now = sys::now();
    peers.flush_wanted_as_of = now;
    peers.ring();
    for (Backoff backoff{kMillisecond / 4, 10 * kMillisecond}; peers.flushed_as_of < now && peers.is_served();)
      co_await context_.loop.sleep(backoff.next_pause());
    if ((peers.flushed_as_of < now || peers.has_flush_failed) && !context_.has_lost_files())
      context_.report_lost_files(
          "another node could not save its files, so what the job removed or replaced stays on the base");
  }
  co_return co_await sync(as_of);
}

Task<Failure> Barrier::flush_for_peer(bool with_replacements) {
  view::Table& table = context_.table;
  Transaction{table}.edit_state().last_heir = table.header().last_serial;
  Batch batch = scheduler_.select(false, false, [&](Ref<Entry> name) {
    return with_replacements || !FlushStatus::of(table, table[name].local).replaces;
  });
  batch.is_for_peer = true;
  Failure failure = co_await make_pass(batch, true, nullptr);
  if (!failure) failure = co_await sync();
  co_return failure;
}

Batch Barrier::select_earlier() {
  return scheduler_.select(false, false, [](Ref<Entry>) { return true; });
}

Task<Failure> Barrier::flush_earlier() {
  Batch batch = select_earlier();
  batch.packs = batch.destroys = true;
  Failure failure = co_await run(std::move(batch), true);
  if (!failure) failure = co_await sync_to_destroy();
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
      progress_ = {batch.size(), 0, batch.bytes, copier_.bytes_copied()};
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
