#include "uring_flusher/schedule/ordered_flush.h"

namespace sea::mover {

std::vector<OrderedFlush::Step> OrderedFlush::pending_changes(Nanoseconds until) {
  view::Table& table = context_.table;
  const Batch batch = scheduler_.select(false, true, [](Ref<Entry>) { return true; });
  std::vector<Step> changes;
  Transaction tx{table};
  for (const Handle<Entry> name : batch.removals) {
    if (tx.yield(), table.alive(name)) changes.push_back({tx[name.ref].hidden_at, {}, name});
  }
  for (const Handle<Local> file : batch.files) {
    if (tx.yield(), !table.alive(file)) continue;
    const Ref<Entry> name = tx[file.ref].first_name;
    const FlushStatus status = FlushStatus::of(table, file.ref);
    const bool takes_a_place = status.replaces || tx[name].on_base != Kind::none;
    changes.push_back({std::max(tx[file.ref].content.dirty_since(), status.replaced_at), file,
                       takes_a_place ? table.handle(name) : Handle<Entry>{}});
  }
  std::erase_if(changes, [&](const Step& change) { return change.time > until; });
  std::ranges::stable_sort(changes, {}, &Step::time);
  return changes;
}

Task<Failure> OrderedFlush::add(std::vector<Step> files) {
  const FlushOptions options{.insist = true, .replaces_until = 0};
  auto flush_at = [&](size_t index) { return flusher_.flush(files[index].file, options); };
  co_return co_await try_in_parallel(files.size(), context_.shares.depth, flush_at);
}

// Takes those that may go now off the front. The others wait for files that were made from one which the job deleted.
Task<Failure> OrderedFlush::remove(std::vector<Step>& waiting) {
  const auto end = std::ranges::partition_point(
      waiting, [&](const Step& change) { return scheduler_.has_flushed_all_before(change.time); });
  const std::vector<Step> due(waiting.begin(), end);
  waiting.erase(waiting.begin(), end);
  Failure failure;
  if (!due.empty()) failure = co_await sync_();
  auto remove_at = [&](size_t index) { return remover_.remove(due[index].name, due[index].time); };
  if (!failure) failure = co_await try_in_parallel(due.size(), context_.shares.depth, remove_at);
  co_return failure;
}

// If the two versions do not fit side by side, the job did not have both at once either.
Task<Failure> OrderedFlush::replace(Step change) {
  Failure failure = co_await sync_();
  if (failure) co_return failure;
  const Nanoseconds allowed = scheduler_.may_replace(change.time) ? change.time : 0;
  FlushOptions options{.insist = true, .replaces_until = allowed};
  failure = co_await flusher_.flush(change.file, options);
  if (!failure.is_for_lack_of_room()) co_return failure;
  const std::optional<Placed> placed = read_entry(context_.table, change.name);
  if (placed && scheduler_.has_flushed_all_before(placed->entry.hidden_at)) {
    failure = co_await remover_.remove_replaced(change.name, placed->entry.hidden_at);
    if (failure) co_return failure;
  }
  options.in_place = true;
  co_return co_await flusher_.flush(change.file, options);
}

Task<Failure> OrderedFlush::run(Nanoseconds until) {
  const std::vector<Step> changes = pending_changes(until);
  if (std::ranges::none_of(changes, &Step::frees_room)) co_return Failure{ENOSPC, "make room on the base"};
  std::vector<Step> removals;
  Failure failure;
  for (auto next = changes.begin(); next != changes.end() && !failure;) {
    for (; next != changes.end() && !next->file; ++next) removals.push_back(*next);
    failure = co_await remove(removals);
    if (failure || next == changes.end()) break;
    // The job had room for all that it wrote between two removals, so those files go side by side.
    const auto end = std::find_if(next, changes.end(), [](const Step& change) { return change.frees_room(); });
    if (end == next) {
      failure = co_await replace(*next++);
    } else {
      std::vector<Step> files(std::exchange(next, end), end);
      failure = co_await add(std::move(files));
    }
    if (failure.reason == Reason::too_early) failure = {};  // an ordinary flush sees to it
  }
  if (!failure) failure = co_await remove(removals);
  co_return failure;
}

}  // namespace sea::mover
