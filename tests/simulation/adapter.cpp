#include "adapter.h"

#include "kernel.h"
#include "policies/rules/policy.h"
#include "run/recovery/rebuild.h"
#include "run/tiers/run_directory.h"
#include "support/log.h"
#include "table/inode_map.h"
#include "table/temporary_names.h"
#include "uring_flusher/cache/source_file.h"
#include "uring_flusher/mover.h"
#include "view/clients.h"
#include "view/migration/mappings.h"
#include "view/operations/attributes.h"
#include "view/operations/listing.h"
#include "view/operations/names.h"
#include "view/operations/open.h"
#include "view/operations/rename.h"

namespace sea::simulation::adapter {
namespace {

using mover::Mover;
using view::Follow;
using view::Location;

// Right below the root, so that the view's cache of paths outside the bases, which outlives a schedule, is never used.
const std::string kBase = "/base/";

// Gives each operation a thread of its own, so that they finish in any order.
class SimulatedEngine final : public mover::Engine {
 public:
  [[nodiscard]] std::string_view name() const override { return "simulation"; }
  [[nodiscard]] int notifier() const override { return notifier_; }
  int notifier_for(std::atomic<uint32_t>& futex) override { return kernel_.watch(futex); }

  void submit(mover::Operation& operation) override {
    kernel_.scheduler.spawn(kernel_.process(), [this, &operation] {
      operation.result = mover::perform(operation);
      finished_.push_back(&operation);
      ++count_;
      kernel_.wake_pollers();
    });
  }

  void collect(std::vector<mover::Operation*>& finished) override {
    finished.insert(finished.end(), finished_.begin(), finished_.end());
    finished_.clear();
  }

 private:
  Kernel& kernel_ = Kernel::get();
  std::atomic<uint32_t> count_{0};
  int notifier_ = kernel_.watch(count_);
  std::vector<mover::Operation*> finished_;
};

void attach(view::Table& table, const std::string& run) {
  const Kernel::Instantly instantly;
  if (table.attach(run) != 0) Kernel::get().scheduler.stop("the run's table cannot be attached");
}

// Compiling takes longer than a whole schedule.
const run::RunDescription& description_for(const std::string& text) {
  static std::map<std::string, run::RunDescription> known;
  const auto [found, is_new] = known.try_emplace(text);
  run::RunDescription& description = found->second;
  if (!is_new) return description;
  const policy::Policy policy = policy::parse(text, "simulation");
  description.bases = {"/base"};
  description.rules = policy::compile(policy, {});
  description.has_direct_rule = std::ranges::count(policy.rules, Action::direct, &policy::Rule::action) > 0;
  description.delay = policy.flush.delay;
  description.checkpoint = policy.flush.checkpoint;
  description.library = "/opt/sea/lib/sea/libsea.so";
  description.program = "/opt/sea/bin/sea";
  description.command = "simulation";
  return description;
}

view::Result call_at(view::Table& table, Location& at, const Call& call, std::string& text) {
  const auto on_real_file = [&](At real) {
    Answer answer = call_kernel("", {call.type, real.path});
    text = std::move(answer.text);
    return answer.result;
  };
  switch (call.type) {
    case Call::open:
      return view::open(at, call.argument, 0644);
    case Call::mkdir:
      return view::make_directory(at, 0755);
    case Call::symlink:
      return view::make_symlink(at, call.other.c_str());
    case Call::unlink:
      return view::remove_file(at);
    case Call::rmdir:
      return view::remove_directory(at);
    case Call::chmod:
      return view::alter(at, {.sets_mode = true},
                         [&](const char* real) -> long { return sys::chmod(AT_FDCWD, real, call.argument); });
    case Call::readlink:
      return view::inspect(at, on_real_file);
    case Call::stat:
      return view::inspect_status(
          at,
          [&](At real) -> long {
            struct stat status {};
            const int error = sys::stat(real.dir, real.path, status);
            if (error == 0) view::present(table, status);
            text = error == 0 ? summary_of(status) : "";
            return error;
          },
          [&](struct stat known) -> long { return view::present(table, known), text = summary_of(known), 0; });
    default: {
      const view::Result opened = view::open(at, O_RDONLY | O_DIRECTORY, 0);
      if (!opened.succeeded()) return opened;
      const Fd directory{static_cast<int>(opened.answer_or(-1))};
      view::Cursor cursor;
      Answer names = read_names(
          [&](char* out, size_t size) { return cursor.read(table, at.node.entry, out, size).answer_or(-EIO); });
      text = std::move(names.text);
      return names.result;
    }
  }
}

// What the wrappers of calls on descriptors do.
Answer call_on_descriptor(view::Table& table, const Call& call) {
  if (call.type == Call::ftruncate) view::prepare_resize(table, call.fd, 0);
  Answer answer;
  const auto make_call = [&] {
    Kernel::get().step();
    const Kernel::Instantly instantly;
    answer = call_kernel(kBase, call);
    return answer.result;
  };
  call.type == Call::ftruncate ? view::truncate_descriptor(table, call.fd, 0, make_call) : make_call();
  if (call.type == Call::fsync) view::hurry(table, call.fd);
  return answer;
}

Answer call_view(view::Table& table, const Call& call) {
  if (call.fd >= 0) return call_on_descriptor(table, call);
  const std::string path = kBase + call.path;
  if (call.type == Call::link || call.type == Call::rename) {
    const std::string other = kBase + call.other;
    const bool links = call.type == Call::link;
    return {view::with_locations(table, {AT_FDCWD, path.c_str()}, links ? Follow::no : Follow::never,
                                 {AT_FDCWD, other.c_str()}, [&](Location& from, Location& to) {
                                   return links ? view::make_link(from, to, 0) : view::rename(from, to, 0);
                                 })};
  }
  const Follow follow = call.type == Call::open                                  ? view::follow_for_open(call.argument)
                        : call.type == Call::chmod || call.type == Call::list    ? Follow::yes
                        : call.type == Call::stat || call.type == Call::readlink ? Follow::no
                                                                                 : Follow::never;
  Answer answer;
  answer.result = view::with_location(table, {AT_FDCWD, path.c_str()}, follow,
                                      [&](Location& at) { return call_at(table, at, call, answer.text); });
  if (answer.result < 0) answer.text.clear();
  return answer;
}

Task<> take_orders(Mover& mover, const Orders& orders) {
  const int channel = Kernel::get().watch(orders.count);
  for (uint64_t count = 0; !orders.finish;) {
    co_await mover.loop().readable(channel);
    sys::call(SYS_read, channel, &count, sizeof count);
    if (orders.drain) mover.drain();
  }
  co_return {};
}

Task<> wait_until_idle(Mover& mover) {
  for (bool busy = true; busy;) {
    const uint64_t served = mover.requests_served();
    co_await mover.loop().sleep(kSecond);
    busy = !mover.idle() || mover.requests_served() != served;
  }
  co_return {};
}

Ending finish(Mover& mover) {
  const mover::Outcome outcome = mover.loop().run(mover.finish());
  if (outcome.error) log::error(outcome.error.message());
  return !outcome.complete() ? Ending::incomplete : mover.compromised() ? Ending::compromised : Ending::saved;
}

std::unique_ptr<mover::NodeCache> open_cache() {
  constexpr int64_t kRoomForSix = 24 << 10;
  const Kernel::Instantly instantly;
  return std::make_unique<mover::NodeCache>("/tier", kRoomForSix);
}

Ending be_the_mover(const std::string& run, mover::Role role, const std::function<Ending(Mover&)>& work,
                    mover::NodeCache* cache = nullptr) {
  view::Table table;
  attach(table, run);
  while (!view::become_mover(table)) {
    if (role == mover::Role::standby) return Ending::incomplete;
  }
  Ending ending{};
  {
    Mover mover{table, std::make_unique<SimulatedEngine>(), role, mover::kDefaultRetryTimeout, cache};
    mover.stage_from(1 + table.settings().run_id % 3);
    ending = work(mover);
  }
  view::resign_as_mover(table);
  return ending;
}

}  // namespace

void show_messages(bool shown) { log::show(shown ? log::Level::info : log::Level::none); }

std::string create_run(const Scenario& scenario) {
  setenv("SEA_CHECK_INVARIANTS", "1", 0);
  run::RunDescription description = description_for(scenario.policy());
  description.treats_all_as_slow = description.keeps_reads = description.reads_ahead = description.gathers_changes =
      scenario.is_slow;
  if (scenario.is_stable) description.stable_directories = description.bases;
  description.tiers = {{"/tier", {Medium::memory, "tmpfs", 16 << 20, 16 << 20}, scenario.tier_budget}};
  view::Table table;
  run::create_run(description, table);
  Kernel::get().table_lock = table.header().lock.native_handle();
  return std::string{table.directory()};
}

void join_run(const std::string& run, const std::function<void(const Caller&)>& job) {
  view::Table table;
  attach(table, run);
  job([&](const Call& call) { return call_view(table, call); });
}

void put_in_cache(const std::vector<std::string>& paths) {
  const std::unique_ptr<mover::NodeCache> cache = open_cache();
  std::string contents;
  for (const std::string& path : paths) {
    mover::SourceFile source{path, cache.get()};
    if (source.look(view::Ask::server)) source.read_whole(contents);
  }
}

Ending supervise(const std::string& run, const Orders& orders, bool has_cache) {
  const std::unique_ptr<mover::NodeCache> cache = has_cache ? open_cache() : nullptr;
  const auto work = [&](Mover& mover) {
    mover.loop().run(take_orders(mover, orders));
    return finish(mover);
  };
  return be_the_mover(run, mover::Role::supervisor, work, cache.get());
}

void stand_by(const std::string& run) {
  be_the_mover(run, mover::Role::standby, [](Mover& mover) {
    mover.loop().run(wait_until_idle(mover));
    return Ending::incomplete;
  });
}

// As `sea recover` does, it keeps the old table only while another process has it.
Ending recover(const std::string& run) {
  Kernel& kernel = Kernel::get();
  const auto uses_table = [&](const Process& each) {
    return each.alive && each.actor == Actor::mover && &each != &kernel.process();
  };
  if (std::ranges::none_of(kernel.processes(), uses_table)) {
    auto stored = [&] {
      const Kernel::Instantly instantly;
      return run::read_stored_run(run);
    }();
    auto* records = std::get_if<run::StoredRun>(&stored);
    view::Table table;
    if (records == nullptr || run::rebuild_table(*records, table) != 0 || records->is_damaged) {
      kernel.scheduler.stop("journal: it does not give the run back");
      kernel.scheduler.yield();
    }
    kernel.table_lock = table.header().lock.native_handle();
  }
  return be_the_mover(run, mover::Role::recovery, finish);
}

bool holds_table_lock() { return view::Transaction::is_open_on_this_thread(); }

bool is_temporary_name(std::string_view name) { return view::is_temporary_name(name); }

}  // namespace sea::simulation::adapter
