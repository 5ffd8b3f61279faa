#include "uring_flusher/schedule/batch_pass.h"
#include "uring_flusher/schedule/write_periods.h"

namespace sea::mover {

void BatchPass::build_graph() {
  view::Table& table = context_.table;
  const bool is_ordered = batch_.destroys || !batch_.removals.empty();
  const WritePeriods periods = batch_.destroys ? WritePeriods{table, batch_.files} : WritePeriods{};
  // The batch lacks what the job has written since it was made. A recovery knows the order of things, but not when.
  const auto waits_until = [&](Nanoseconds time) {
    return context_.recovering ? batch_.as_of : std::min(periods.end_after(time), batch_.as_of);
  };
  if (options_.floor != 0) options_.floor = std::max(options_.floor, waits_until(options_.floor));
  Transaction tx{table};
  for (const Handle<Entry> entry : batch_.directories) {
    if (tx.yield(), table.alive(entry)) graph_.add(change_to(table, entry, Change::Type::directory), is_ordered);
  }
  for (const Handle<Local> file : batch_.files) {
    if (tx.yield(), !table.alive(file)) continue;
    Change change = change_to(table, file);
    // Unless the batch was made for that, it lacks what must go first, and the flush will say that it is too early.
    if (const FlushStatus status = FlushStatus::of(table, file.ref); status.replaces && batch_.destroys) {
      change.pending = schedule::Pending::replacing;
      change.destruction = Destruction::replacement;
      change.given_up_at = waits_until(std::max(status.replaced_at, change.since));
    }
    graph_.add(change, is_ordered);
  }
  for (const Handle<Entry> entry : batch_.removals) {
    if (tx.yield(), !table.alive(entry)) continue;
    Change change = change_to(table, entry, Change::Type::removal);
    const bool is_guarded = view::may_hold_original(table, tx[entry.ref]) && batch_.destroys;
    change.destruction = is_guarded ? Destruction::removal : Destruction::cleanup;
    change.given_up_at =
        is_guarded ? waits_until(tx[entry.ref].hidden_at) : std::min(tx[entry.ref].hidden_at, batch_.as_of);
    graph_.add(change);
  }
}

Task<bool> BatchPass::admit_cleared() {
  if (!options_.is_last && batch_.is_outdated(context_.table)) may_destroy_ = false;
  const Nanoseconds floor = options_.is_last ? kNever - 1 : options_.floor;
  const size_t ready = graph_.ready();
  for (const Change& change : graph_.take_cleared(Destruction::cleanup, floor)) graph_.admit(change);
  if (!may_destroy_ || graph_.ready() > ready) co_return graph_.ready() > ready;
  std::vector<Change> cleared = graph_.take_cleared(Destruction::replacement, floor);
  for (const Change& change : graph_.take_cleared(Destruction::removal, floor)) cleared.push_back(change);
  if (cleared.empty()) co_return false;
  const Failure failure = co_await options_.sync();
  if (!failure_) failure_ = failure;
  // A wiped tier has lost files for good. What survives is flushed beside what it would have replaced.
  may_destroy_ = !failure || context_.has_lost_files();
  for (const Change& change : cleared) may_destroy_ ? graph_.admit(change) : postponed_.push_back(change);
  co_return true;
}

Task<Failure> BatchPass::remove(Change change) {
  view::Table& table = context_.table;
  const Handle<Entry> entry{{change.cell}, change.serial};
  if (change.destruction == Destruction::removal) co_return co_await remover_.remove(entry, change.given_up_at);
  if (table.read([&] { return table.alive(entry) && view::may_hold_original(table, table[entry.ref]); }))
    co_return batch_.destroys ? Failure{Reason::too_early} : Failure{};
  co_return co_await remover_.remove(entry, sys::now());
}

Task<Failure> BatchPass::perform(Change change) {
  FlushOptions options{batch_.scratch_too, options_.insist, started_at_, change.given_up_at};
  if (change.type == Change::Type::removal) return remove(change);
  if (change.type == Change::Type::directory)
    return flusher_.make_directory({{change.cell}, change.serial}, companions_of(context_.table, graph_, change),
                                   options);
  std::tie(options.crowd.here, options.crowd.everywhere) = graph_.crowd_of(change);
  if (options_.is_last && change.destruction == Destruction::replacement) options.replaces_until = kNever;
  return flusher_.flush({{change.cell}, change.serial}, options);
}

Task<> BatchPass::work() {
  while (const std::optional<Change> change = graph_.take()) {
    Task<Failure> task = perform(*change);
    const Failure failure = co_await task;
    if (failure.reason == Reason::too_early) {
      postponed_.push_back(*change);
    } else if (!failure) {
      options_.count_change();
    } else if (!failure_) {
      failure_ = failure;
    }
    graph_.done(*change, !failure || context_.has_lost_files());
    if (workers_ < context_.shares.depth) alarm_.ring();
  }
  --workers_;
  alarm_.ring();
  co_return {};
}

Task<Failure> BatchPass::run() {
  build_graph();
  std::vector<Task<>> workers;
  for (;;) {
    std::erase_if(workers, [](const Task<>& worker) { return worker.done(); });
    for (; graph_.ready() > 0 && workers_ < context_.shares.depth; workers.back().start()) {
      ++workers_;
      workers.push_back(work());
    }
    // Only when there is room for more, so that one sync serves as many as it can.
    bool has_admitted = false;
    if (workers_ < context_.shares.depth) has_admitted = co_await admit_cleared();
    if (has_admitted) continue;
    if (workers_ == 0) co_return failure_;
    co_await alarm_.until(kNever);
  }
}

Batch BatchPass::take_rest() {
  Batch rest{.scratch_too = batch_.scratch_too};
  for (const std::vector<Change>& changes : {graph_.held_back(), postponed_}) {
    for (const Change& change : changes) {
      if (change.type == Change::Type::file) rest.files.push_back({{change.cell}, change.serial});
      if (change.type == Change::Type::removal) rest.removals.push_back({{change.cell}, change.serial});
    }
  }
  return rest;
}

}  // namespace sea::mover
