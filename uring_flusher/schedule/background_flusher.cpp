#include "uring_flusher/schedule/background_flusher.h"

namespace sea::mover {

void BackgroundFlusher::start_due_work() {
  std::vector<Work> due = scheduler_.take_due(workers_ == 0 && context_.loop.in_flight() == 0);
  std::stable_partition(due.begin(), due.end(),
                        [](const Work& work) { return work.type == Work::Type::make_directory; });
  for (const Work& work : due) {
    graph_.add(work.change);
    if (!work.is_plain_flush()) due_.emplace(work.change.serial, work);
  }
  start_workers();
}

void BackgroundFlusher::start_workers() {
  for (; workers_ < context_.shares.depth && starting_ < graph_.ready(); ++workers_, ++starting_)
    context_.loop.spawn(work_off_queue());
}

Task<> BackgroundFlusher::pack_now() {
  if (std::exchange(packing_now_, true)) co_return {};
  ++workers_;
  const Failure error = co_await barrier_.flush_earlier();
  if (error) retrier_.note(error);
  --workers_;
  start_workers();
  packing_now_ = false;
  co_return {};
}

Work BackgroundFlusher::take_work(const Change& change) {
  const auto [first, last] = due_.equal_range(change.serial);
  const auto found =
      std::find_if(first, last, [&](const auto& each) { return each.second.change.type == change.type; });
  return found != last ? due_.extract(found).mapped() : Work::plain_flush(change);
}

Task<> BackgroundFlusher::work_off_queue() {
  --starting_;
  while (const std::optional<Change> change = graph_.take()) {
    const Work work = take_work(*change);
    Failure error;
    if (is_on_) error = co_await perform(work);
    if (error && work.type != Work::Type::evict) retrier_.note(error);
    graph_.done(*change);
    start_workers();
    scheduler_.done(work, static_cast<bool>(error));
    alarm_.ring();
  }
  --workers_;
  co_return {};
}

Task<Failure> BackgroundFlusher::perform(const Work& work) {
  const auto is_patching = [&](Handle<Local> local) {
    return read_local(context_.table, local).value_or(Local{}).source.is_patching();
  };
  Failure error;
  if (work.destroys) error = co_await barrier_.sync_to_destroy(work.sync_as_of);
  if (error) co_return error;
  if (work.type == Work::Type::remove) {
    error = co_await remover_.remove(work.entry, work.destroyed_at);
  } else if (work.type == Work::Type::make_directory) {
    error = co_await flusher_.make_directory(work.entry, handles_of(graph_.companions_of(work.change)),
                                             {.replaces_until = 0});
  } else if (work.type == Work::Type::evict) {
    if (!evictor_.evict(std::vector(1, work.local)).empty()) error = Reason::in_use;
    if (error && is_patching(work.local)) error = co_await evictor_.evict_or_migrate(std::vector(1, work.local));
  } else {
    FlushOptions options{.insist = work.type == Work::Type::checkpoint, .replaces_until = work.destroyed_at};
    std::tie(options.crowd.here, options.crowd.everywhere) = graph_.crowd_of(work.change);
    error = co_await flusher_.flush(work.local, options);
    if (error.is_for_lack_of_room()) {
      const Nanoseconds since = read_local(context_.table, work.local).value_or(Local{}).content.dirty_since();
      const bool has_helped = co_await barrier_.flush_in_order(std::max(since, work.destroyed_at));
      if (has_helped) error = co_await flusher_.flush(work.local, options);
    }
    // Whoever has it open must come to see what another node has written.
    const bool is_shared =
        context_.table.read([&] { return context_.table[context_.table[work.local.ref].update].is_shared; });
    if (!error && is_shared && is_patching(work.local))
      static_cast<void>(co_await evictor_.evict_or_migrate(std::vector(1, work.local)));
    if (error.reason == Reason::too_early) error = {};  // the scheduler looks at it again
  }
  co_return error;
}

}  // namespace sea::mover
