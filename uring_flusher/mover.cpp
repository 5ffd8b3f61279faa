#include "uring_flusher/mover.h"

#include <sys/eventfd.h>

#include "support/log.h"
#include "uring_flusher/prefetch/prefetch_rules.h"
#include "uring_flusher/recovery/failover.h"
#include "uring_flusher/recovery/losses.h"
#include "uring_flusher/requests/unintercepted.h"

namespace sea::mover {
namespace {

using view::Phase;

// While the job is busy its events are read in batches, and it need not ring for each.
constexpr Nanoseconds kEventInterval = 20 * kMillisecond;
constexpr Nanoseconds kReviewInterval = 100 * kMillisecond;

}  // namespace

Mover::Mover(view::Table& table, std::unique_ptr<Engine> engine, Role role, Nanoseconds retry_timeout, NodeCache* cache)
    : role_{role},
      retry_timeout_{retry_timeout},
      cache_{cache},
      loop_{std::move(engine)},
      context_{table, loop_, role == Role::recovery} {
  background_.turn(role == Role::supervisor);
  if (role != Role::recovery)
    loop_.limiter().set_caps({table.settings().most_bytes_a_second, table.settings().most_requests_a_second});
  clean_up_after_dead_mover(table);
  if (table.state().phase != Phase::over) directories_.note_earlier_changes();
  events_.read_everything();
  loop_.spawn(moved_.serve());
  loop_.spawn(hear_doorbell());
  loop_.spawn(keep_up());
  if (role == Role::supervisor) loop_.spawn(prefetch_by_rules(context_, prefetcher_.fetcher()));
}

Mover::~Mover() { loop_.abandon_tasks(); }

void Mover::drain() {
  loop_.limiter().set_caps({});
  scheduler_.drain();
  if (context_.table.settings().has_pack_rule && background_.is_on()) loop_.spawn(background_.pack_now());
  alarm_.ring();
}

void Mover::look_after_tiers() {
  context_.check_for_wipe();
  // Whatever the base has is then read from there, without the job's having to ask for each file.
  if (context_.has_lost_files() && !std::exchange(has_evicted_after_loss_, true))
    evictor_.evict(local_files(context_.table, {}));
  space_.tend_mapped_files();
  space_.tend();
}

Task<> Mover::hear_doorbell() {
  const int doorbell = loop_.engine().notifier_for(context_.table.header().doorbell);
  for (eventfd_t rings = 0;; alarm_.ring()) {
    co_await loop_.readable(doorbell);
    sys::call(SYS_read, doorbell, &rings, sizeof rings);
  }
}

Task<> Mover::keep_up() {
  view::Table& table = context_.table;
  for (Nanoseconds review_due = 0;;) {
    // Set first: an event that comes after the reading below then rings.
    table.header().mover_wants_events = 1;
    const bool job_is_busy = events_.read();
    if (job_is_busy) table.header().mover_wants_events = 0;
    prefetcher_.keep_up();
    requests_.take_requests();
    if (background_.is_on()) {
      background_.start_due_work();
      space_.tend();
    }
    const bool passes_through = table.state().passes_through();
    if (passes_through && sys::now() >= review_due) {
      review_unintercepted(table);
      review_due = sys::now() + kReviewInterval;
    }
    const Nanoseconds next =
        std::min({background_.is_on() ? scheduler_.next_due() : kNever,
                  job_is_busy ? sys::now() + kEventInterval : kNever, passes_through ? review_due : kNever});
    co_await alarm_.until(next);
  }
}

Task<std::vector<std::string>> Mover::wait_for_writers() {
  std::vector<std::string> paths;
  moved_.let_readers_go();
  for (Backoff backoff{2 * kMillisecond, 200 * kMillisecond};;) {
    const std::vector<Handle<Local>> open = scheduler_.files_being_written();
    if (role_ == Role::recovery) {
      for (const Handle<Local> local : open) paths.push_back(path_of(context_.table, local));
      break;
    }
    const std::string elsewhere = open.empty() && role_ == Role::supervisor ? written_in_place_() : "";
    if (open.empty() && elsewhere.empty() && idle()) break;
    waiting_for_ = !open.empty()        ? path_of(context_.table, open[0])
                   : !elsewhere.empty() ? elsewhere
                                        : "a file that moved";
    if ((!open.empty() || !elsewhere.empty()) && !background_.is_on()) {
      background_.turn(true);
      scheduler_.drain();
      alarm_.ring();
    }
    co_await loop_.sleep(backoff.next_pause());
  }
  waiting_for_.clear();
  background_.turn(false);
  co_return paths;
}

Task<std::optional<Failure>> Mover::flush_closed(size_t tier, int64_t bytes) {
  Batch batch = scheduler_.select_to_spill(tier, bytes);
  if (batch.empty()) co_return std::nullopt;
  const Failure failure = co_await barrier_.run_part(std::move(batch), false);
  co_return failure;
}

// Processes that outlive the job can still change its files, even behind the back of the walk.
bool Mover::end_if_level() {
  view::Table& table = context_.table;
  const uint32_t changes = table.read([&] { return table.state().local_changes; });
  if (!plan(table, {}).empty()) return false;
  Transaction tx{table};
  if (table.state().local_changes != changes || table.state().temporaries) return false;
  tx.edit_state().advance_to(Phase::over);
  return true;
}

Task<Outcome> Mover::finish() {
  view::Table& table = context_.table;
  const Goal everything{.durable = true};
  const auto flush_everything = [&] { return barrier_.reach(everything); };
  if (table.state().phase == Phase::over) {
    const Failure error = co_await barrier_.sync();
    co_return Outcome{error};
  }
  space_.tend_mapped_files();
  Transaction{table}.edit_state().advance_to(Phase::ending);
  background_.turn(false);
  Outcome outcome;
  // Each pass leaves less to do, since processes that outlive the job can make no new local file.
  for (int pass = 0;; ++pass) {
    outcome.still_open = co_await wait_for_writers();
    co_await release_abandoned_locks(context_);
    if (const size_t count = keep_possible_replacements(table))
      log::warn("the job deleted something that the base had, so " + counted(count, "file") +
                " that would have been left in a tier may be what replaced it, and will be saved");
    if (outcome.still_open.empty()) discard_scratch(table);
    write_off_losses(context_);
    const bool had_background_work = !background_.is_idle();
    const uint64_t served = requests_.served();
    const bool wiped_before = context_.has_lost_files();
    outcome.error = co_await retrier_.retry(retry_timeout_, flush_everything);
    if (outcome.error && context_.has_lost_files() && !wiped_before) continue;
    while (!background_.is_idle()) co_await loop_.sleep(kMillisecond);
    // A background flush, or the request of a process that has died, may have removed a temporary name since.
    const bool had_requests = requests_.served() != served;
    const auto sync = [&] { return barrier_.sync(); };
    if (!outcome.error && (had_background_work || had_requests))
      outcome.error = co_await retrier_.retry(retry_timeout_, sync);
    if (!outcome.complete()) co_return outcome;
    if (discard_packed(table) && end_if_level()) co_return outcome;
    constexpr int kMostPasses = 100;
    if (pass == kMostPasses)
      co_return Outcome{
          Failure{Reason::in_use, "finish flushing to", std::string{table[table.settings().bases[0].path]}}};
  }
}

}  // namespace sea::mover
