#include "run/mover_process.h"

#include <sys/socket.h>
#include <unistd.h>

#include "launch/exit_status.h"
#include "launch/signal_sentinel.h"
#include "run/cluster/time_limit.h"
#include "run/ending.h"
#include "run/job.h"
#include "run/resources/memory.h"
#include "run/resources/memory_watch.h"
#include "run/software_trees.h"
#include "run/summary/base_latency.h"
#include "run/summary/report_files.h"
#include "run/tiers/run_directory.h"
#include "run/tiers/shared_room.h"
#include "support/log.h"
#include "view/clients.h"

namespace sea::run {
namespace {

using mover::Mover;

struct Orders {
  std::optional<Order> finish;
  bool abandoned = false;
};

Task<> take_orders(Mover& mover, int channel, Orders& orders) {
  for (;;) {
    co_await mover.loop().readable(channel);
    Order order{};
    // The supervisor has been killed. The table is as `sea recover` expects it after any death.
    if (recv(channel, &order, sizeof order, 0) != sizeof order) _exit(kNotAllSaved);
    if (order.kind == Order::drain) mover.drain();
    if (order.kind == Order::finish) orders.finish = order;
    if (order.kind == Order::abandon) orders.abandoned = true;
  }
}

// The job and other runs draw on the same memory and disks, so a tier's budget follows what they leave.
Task<> follow_room(view::Table& table, Mover& mover, const std::vector<TierChoice>& tiers,
                   std::vector<SharedRoom>& rooms, const MemoryWatch& job) {
  for (;;) {
    int64_t held = job.current();
    for (size_t index = 0; index < tiers.size(); ++index)
      held += tiers[index].file_system.medium == Medium::memory ? table.state().used[index] : 0;
    const std::vector<MemoryLimit> limits = memory_limits(held);
    bool close_to_a_limit = false;
    for (size_t index = 0; index < tiers.size(); ++index) {
      const int64_t used = table.state().used[index];
      const int64_t affordable =
          tiers[index].file_system.medium != Medium::memory
              ? INT64_MAX
              : affordable_budget(limits, used, tiers[index].sized_by_user || tiers[index].sized_by_prediction);
      table.header().budget[index] = std::min(rooms[index].budget(used), affordable);
      close_to_a_limit |= affordable - used < (int64_t{2} << 30);
    }
    mover.look_after_tiers();
    co_await mover.loop().sleep(close_to_a_limit ? 100 * kMillisecond : kSecond);
  }
}

// The directory was fit a moment ago, and whatever has happened to it since may cost only speed.
std::unique_ptr<mover::NodeCache> open_cache(const CacheChoice& choice) {
  try {
    return choice.path.empty() ? nullptr : std::make_unique<mover::NodeCache>(choice.path, choice.size);
  } catch (const Refusal& refusal) {
    log::warn(std::string{refusal.what()} + ". This run goes without it");
    return nullptr;
  }
}

Task<> wait_for_cache(Mover& mover, std::shared_ptr<bool> is_done) {
  co_await mover.prefetcher().keeper().finish();
  *is_done = true;
  co_return {};
}

void finish_caching(Mover& mover, mover::NodeCache& cache, const bool& abandoned) {
  constexpr Nanoseconds kLongestStall = 2 * kSecond;
  const auto is_done = std::make_shared<bool>(false);
  mover.loop().spawn(wait_for_cache(mover, is_done));
  mover.loop().run_until([&] { return *is_done || abandoned || mover.loop().stalled_for() > kLongestStall; });
  cache.index().end_run();
}

void reply(int channel, Reply message) { send(channel, &message, sizeof message, MSG_NOSIGNAL); }

// Lets go of everything that the supervisor's caller may be waiting on, since this process may not die.
[[noreturn]] void leave_stuck(view::Table& table, int channel, Reply outcome) {
  view::resign_as_mover(table);
  close(STDERR_FILENO);
  outcome.stuck = true;
  reply(channel, outcome);
  _exit(outcome.exit_status);
}

Reply serve(view::Table& table, const MoverSettings& settings, int channel, mode_t job_umask) {
  std::string why_threads;
  MemoryWatch job_memory{table};
  BaseLatency latency;
  std::vector<SharedRoom> rooms{settings.tiers.begin(), settings.tiers.end()};
  TimeLimitWatch time_limit{table, settings.job_end};
  const std::unique_ptr<mover::NodeCache> cache = open_cache(settings.cache);
  Mover mover{table, make_engine(settings.engine, why_threads), mover::Role::supervisor, settings.retry_timeout,
              cache.get()};
  mover.prefetcher().fetcher().follow(settings.input_order);
  SoftwareTrees software{table, mover};
  mover.survey_programs(std::bind_front(&SoftwareTrees::survey, &software));
  if (table.settings().seeks_software) mover.loop().spawn(software.replay(settings.startup));
  if (settings.engine == EngineChoice::io_uring && !why_threads.empty())
    log::warn("io_uring is not available (" + why_threads + "), so threads are used");
  mover.watch_writers_in_place([&] { return file_written_by_leftovers(table, settings.inherited); });
  Orders orders;
  mover.loop().spawn(take_orders(mover, channel, orders));
  mover.loop().spawn(follow_room(table, mover, settings.tiers, rooms, job_memory));
  mover.loop().spawn(latency.watch(mover.loop(), table));
  time_limit.start(mover);
  mover.loop().run_until([&] { return orders.finish.has_value(); });
  time_limit.stop_asking();

  const Nanoseconds job_ended = sys::now();
  const Verdict verdict = end_run(table, mover, settings.retry_timeout, orders.abandoned);
  if (cache && verdict == Verdict::saved) finish_caching(mover, *cache, orders.abandoned);
  mover.prefetcher().keep_up();
  const int job_status = orders.finish->job_status;
  const bool well = verdict == Verdict::saved && settings.mount.review(mover.unintercepted()) && !mover.compromised();
  const Ending ending{job_status,
                      (well || job_status != 0) && !table.header().peers.has_lost_a_node ? job_status : kNotAllSaved,
                      orders.finish->job_time,
                      sys::now() - job_ended,
                      std::string{mover.loop().engine().name()},
                      mover.unintercepted(),
                      settings.foresight,
                      slow_roots(table),
                      latency.usual(),
                      table.settings().most_bytes_a_second == 0 ? mover.loop().meter().bytes_a_second() : 0,
                      cache != nullptr,
                      std::ranges::any_of(rooms, &SharedRoom::has_met_others)};
  job_memory.note_end(orders.finish->largest_process);

  const RunReport report = RunReport::of(table);
  const bool job_ran = report.files_created > 0 || (job_status != kNotFound && job_status != kCannotExecute);
  if (verdict != Verdict::saved) log_backlog(report);
  if (verdict == Verdict::saved && job_ran) log_summary(report, ending, settings.is_verbose);
  if (verdict == Verdict::saved && !well)
    log::error("the job's results may be wrong or incomplete: see the errors above");
  if (job_status != 0 && table.settings().spans_nodes && table.settings().company == view::Company::none)
    log::info(
        "if a task missed a file that one on another node had just written, give that file a `direct` rule, or have "
        "its writer call `sea flush`");
  umask(job_umask);
  // A file may be on the very mount that hangs.
  const auto is_reachable = [&](const std::string& path) {
    return !path.empty() &&
           (verdict != Verdict::stuck ||
            std::ranges::none_of(report.bases, [&](const std::string& base) { return is_within(path, base); }));
  };
  if (is_reachable(settings.stats_path)) write_stats(settings.stats_path, report, ending);
  if (is_reachable(settings.site_log)) add_to_site_log(settings.site_log, report, ending);
  const Reply outcome{ending.exit_status, false, well};
  if (verdict == Verdict::stuck) leave_stuck(table, channel, outcome);
  if (verdict == Verdict::saved && job_ran && settings.remember) {
    job_memory.stop();  // the history is written by a forked child: see run_within()
    settings.remember(report, ending,
                      Usage::of(table, mover.prefetcher().inputs(), mover.prefetcher().startup().noted()));
  }
  if (verdict == Verdict::saved) remove_run(mover::tier_directories(table));
  // A prefetch that is still under way is of no use now, and may be waiting for a mount that hangs.
  if (mover.loop().in_flight() > 0) leave_stuck(table, channel, outcome);
  return outcome;
}

}  // namespace

void be_the_mover(view::Table& table, const MoverSettings& settings, Fd channel, Fd sentinel_socket) {
  const mode_t job_umask = umask(0);
  prepare_to_move();
  std::optional<SignalSentinel> sentinel{std::in_place, settings.sentinel_program.c_str(), sentinel_socket.get()};
  sentinel_socket = Fd{};
  while (!view::become_mover(table)) continue;  // a standby mover is at work
  reply(channel.get(), {0, false});
  const Reply outcome = serve(table, settings, channel.get(), job_umask);
  view::resign_as_mover(table);
  sentinel.reset();
  reply(channel.get(), outcome);
  std::exit(0);
}

}  // namespace sea::run
