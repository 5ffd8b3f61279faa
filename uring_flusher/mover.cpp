#include "uring_flusher/mover.h"

#include <sys/eventfd.h>

#include "support/log.h"
#include "uring_flusher/prefetch/prefetch_rules.h"
#include "uring_flusher/recovery/failover.h"
#include "uring_flusher/recovery/losses.h"
#include "uring_flusher/requests/unintercepted.h"
#include "uring_flusher/space/evictor.h"

namespace sea::mover {
namespace {

using view::Phase;

// While the job is busy its events are read in batches, and it need not ring for each.
constexpr Nanoseconds kEventInterval = 20 * kMillisecond;
constexpr Nanoseconds kReviewInterval = 100 * kMillisecond;

// A full, failing or unreachable base may get better. A forbidden one is given only a moment.
bool may_pass(int error) {
  return error != EACCES && error != EPERM && error != EROFS && error != EISDIR && error != ENOTDIR &&
         error != ENAMETOOLONG && error != EFBIG && error != EINVAL && error != EOPNOTSUPP;
}

}  // namespace

Mover::Mover(view::Table& table, std::unique_ptr<Engine> engine, Role role, Nanoseconds retry_timeout)
    : loop_{std::move(engine)},
      context_{table, loop_, role == Role::recovery},
      crew_{context_},
      barrier_{context_, crew_},
      fetcher_{context_, crew_, barrier_},
      read_ahead_{context_, fetcher_},
      space_{context_, crew_, barrier_, fetcher_},
      unpacker_{context_, space_},
      alarm_{loop_},
      role_{role},
      retry_timeout_{retry_timeout},
      flushing_{role == Role::supervisor} {
  if (role != Role::recovery)
    loop_.limiter().set_caps({table.settings().most_bytes_a_second, table.settings().most_requests_a_second});
  clean_up_after_dead_mover(table);
  crew_.scheduler.read_everything();
  loop_.spawn(crew_.migrator.serve());
  loop_.spawn(hear_doorbell());
  loop_.spawn(keep_up());
  if (role == Role::supervisor) loop_.spawn(prefetch_by_rules(context_, fetcher_));
}

Mover::~Mover() { loop_.abandon_tasks(); }

void Mover::drain() {
  loop_.limiter().set_caps({});
  crew_.scheduler.drain();
  if (context_.table.settings().has_pack_rule != 0 && flushing_) loop_.spawn(pack_now());
  alarm_.ring();
}

// The job may use all the time that it has left.
Task<> Mover::pack_now() {
  if (std::exchange(packing_now_, true)) co_return {};
  ++workers_;
  const IoError error = co_await barrier_.flush_earlier();
  if (error) note_error(error);
  --workers_;
  packing_now_ = false;
  co_return {};
}

void Mover::look_after_tiers() {
  check_for_wipe(context_);
  space_.tend_mapped_files();
  space_.tend();
}

void Mover::distrust_tiers() { context_.files_lost = context_.compromised = true; }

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
    const bool job_is_busy = crew_.scheduler.read_events();
    if (job_is_busy) table.header().mover_wants_events = 0;
    take_requests();
    for (const view::Event& read : crew_.scheduler.take_reads()) {
      if (read.local) fetcher_.note_used(read.local);
      if (role_ == Role::supervisor) read_ahead_.note_read(read.entry, static_cast<bool>(read.local));
    }
    if (flushing_) {
      for (const Work& work : crew_.scheduler.take_due(workers_ == 0 && loop_.in_flight() == 0)) queue_.push_back(work);
      for (size_t wanted = std::min(queue_.size() + workers_, kDepth); workers_ < wanted; ++workers_)
        loop_.spawn(work_off_queue());
      space_.tend();
    }
    const bool visited = table.state().unintercepted > 0;
    if (visited && sys::now() >= review_due) {
      review_unintercepted(table);
      review_due = sys::now() + kReviewInterval;
    }
    const Nanoseconds next =
        std::min({flushing_ ? crew_.scheduler.next_due() : kNever, job_is_busy ? sys::now() + kEventInterval : kNever,
                  visited ? review_due : kNever});
    co_await alarm_.until(next);
  }
}

Task<> Mover::work_off_queue() {
  while (!queue_.empty()) {
    const Work work = queue_.front();
    queue_.pop_front();
    IoError error;
    if (flushing_) error = co_await perform(work);
    if (error && work.type != Work::Type::evict) note_error(error);
    crew_.scheduler.done(work, static_cast<bool>(error));
    alarm_.ring();
  }
  --workers_;
  co_return {};
}

Task<IoError> Mover::perform(const Work& work) {
  IoError error;
  if (work.destroys) error = co_await barrier_.sync(work.destroyed_at);
  if (error) co_return error;
  if (work.type == Work::Type::remove) {
    error = co_await crew_.remover.remove(work.entry);
  } else if (work.type == Work::Type::make_directory) {
    const OpenDirectory made = co_await crew_.directories.open(work.entry, Directories::Purpose::itself);
    error = made.error;
  } else if (work.type == Work::Type::evict) {
    if (!evict(context_, std::vector(1, work.local)).empty()) error.code = EBUSY;
  } else {
    const FlushOptions options{.insist = work.type == Work::Type::checkpoint};
    error = co_await crew_.flusher.flush(work.local, options);
  }
  co_return error;
}

Task<IoError> Mover::retry_flush(Nanoseconds retry_timeout, FunctionRef<Task<IoError>()> attempt) {
  constexpr Nanoseconds kBriefly = 2 * kSecond;
  const view::Report& report = context_.table.header().report;
  Nanoseconds last_success = sys::now();
  for (Nanoseconds pause = 50 * kMillisecond;; pause = std::min(2 * pause, 3 * kSecond)) {
    const uint64_t flushed = report.files_flushed;
    const IoError error = co_await attempt();
    if (!error || error.code == EBUSY || (context_.files_lost && (error.code == ENOENT || error.code == ECANCELED)))
      co_return error;
    note_error(error);
    if (report.files_flushed != flushed) last_success = sys::now();
    if (sys::now() + pause > last_success + (may_pass(error.code) ? retry_timeout : std::min(retry_timeout, kBriefly)))
      co_return error;
    co_await loop_.sleep(pause);
  }
}

Task<std::vector<std::string>> Mover::wait_for_writers() {
  std::vector<std::string> paths;
  crew_.migrator.let_readers_go();
  for (Nanoseconds pause = 2 * kMillisecond;; pause = std::min(2 * pause, 200 * kMillisecond)) {
    const std::vector<Handle<Local>> open = crew_.scheduler.files_being_written();
    if (role_ == Role::recovery) {
      for (const Handle<Local> local : open) paths.push_back(path_of(context_.table, local));
      break;
    }
    const std::string elsewhere = open.empty() && role_ == Role::supervisor ? written_in_place_() : "";
    if (open.empty() && elsewhere.empty() && idle()) break;
    waiting_for_ = !open.empty()        ? path_of(context_.table, open[0])
                   : !elsewhere.empty() ? elsewhere
                                        : "a file that moved";
    if ((!open.empty() || !elsewhere.empty()) && !std::exchange(flushing_, true)) {
      crew_.scheduler.drain();
      alarm_.ring();
    }
    co_await loop_.sleep(pause);
  }
  waiting_for_.clear();
  flushing_ = false;
  co_return paths;
}

Task<Outcome> Mover::finish() {
  view::Table& table = context_.table;
  const Goal everything{.durable = true};
  const auto flush_everything = [&] { return barrier_.reach(everything); };
  if (table.state().phase == Phase::over) {
    const IoError error = co_await barrier_.sync();
    co_return Outcome{error};
  }
  space_.tend_mapped_files();
  set_phase(Phase::ending);
  flushing_ = false;
  Outcome outcome;
  // Each pass leaves less to do, since processes that outlive the job can make no new local file.
  for (int pass = 0;; ++pass) {
    outcome.still_open = co_await wait_for_writers();
    if (const size_t count = keep_possible_replacements(table))
      log::warn("the job deleted something that the base had, so " + counted(count, "file") +
                " that would have been left in a tier may be what replaced it, and will be saved");
    if (outcome.still_open.empty()) discard_scratch(table);
    write_off_losses(context_);
    const bool wiped_before = context_.files_lost;
    outcome.error = co_await retry_flush(retry_timeout_, flush_everything);
    if (outcome.error && context_.files_lost && !wiped_before) continue;
    while (workers_ > 0) co_await loop_.sleep(kMillisecond);
    if (!outcome.complete()) co_return outcome;
    const bool all_packed = discard_packed(table);
    Transaction tx{table};
    const Batch left = locked_plan(table, everything);
    if (all_packed && left.empty() && !table.state().temporaries) {
      tx.edit_state().phase = Phase::over;
      co_return outcome;
    }
    constexpr int kMostPasses = 100;
    if (pass == kMostPasses)
      co_return Outcome{IoError{EBUSY, "finish flushing to", std::string{table[table.settings().bases[0].path]}}};
  }
}

void Mover::set_phase(Phase phase) {
  Transaction tx{context_.table};
  if (tx.table().state().phase < phase) tx.edit_state().phase = phase;
}

void Mover::note_error(const IoError& error) {
  if (context_.files_lost && (error.code == ENOENT || error.code == ECANCELED)) return;
  const std::string message = error.message();
  view::Report& report = context_.table.header().report;
  ++report.errors;
  {
    const Transaction lock{context_.table};
    report.last_error[message.copy(report.last_error.data(), report.last_error.size() - 1)] = '\0';
  }
  if (errors_shown_.insert(error.code).second) log::warn(message + "; the local copy is kept, and Sea will try again");
}

}  // namespace sea::mover
