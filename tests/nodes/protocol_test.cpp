// The real protocol, among simulated nodes whose messages are lost, repeated, late and out of order.
// SEA_TEST_SEEDS=FIRST:COUNT runs other schedules than the usual ones, and SEA_TEST_VERBOSE=1 prints their steps.
#include <cstdlib>
#include <deque>
#include <memory>

#include "../unit/catch.h"
#include "model_job.h"

namespace sea::peers::simulation {
namespace {

constexpr uint64_t kTick = 300;
constexpr unsigned kPatience = 40;

class Cluster {
 public:
  // With `is_cut`, one node loses the network at some point. To the others it is dead, but its own job goes on.
  Cluster(uint64_t seed, bool is_cut) : world_{seed}, loss_{world_.below(3) * 4} {
    const size_t size = 2 + world_.below(4);
    for (NodeId self = 0; self < size; ++self) {
      Member& member = members_.emplace_back(world_);
      member.node = std::make_unique<Node>(world_, member.store, self, size, kPatience,
                                           std::bind_front(&Cluster::send, this), [](NodeId) {});
      world_.spawn(run_job(member));
    }
    if (is_cut) world_.after(world_.below(20'000), [this] { members_[0].is_cut_off = true; });
    tick();
  }
  ~Cluster() { world_.end_tasks(); }

  // What went wrong.
  std::vector<std::string> run() {
    const bool has_ended =
        world_.run_until([&] { return !world_.faults.empty() || std::ranges::all_of(members_, &Member::has_exited); });
    if (!has_ended) world_.faults.emplace_back("the job never ends");
    if (!world_.faults.empty() || members_[0].is_cut_off) return world_.faults;
    if (failed_calls_ > 0) world_.faults.emplace_back("a call failed although no node died");
    for (const auto& [path, thing] : world_.truth) {
      if (!is_scratch_path(path) && thing_at(world_.base, path) != thing)
        world_.faults.push_back("the base lacks " + path);
    }
    return world_.faults;
  }
  [[nodiscard]] size_t failed_calls() const { return failed_calls_; }

 private:
  struct Member {
    explicit Member(World& world) : store{world} {}
    ModelStore store;
    std::unique_ptr<Node> node;
    bool is_cut_off = false;
    bool has_exited = false;
  };

  void send(NodeId to, const Message& message) {
    const std::string bytes = encode(message);
    world_.note(std::to_string(message.from) + " to " + std::to_string(to) + ": #" + std::to_string(message.id) +
                " type " + std::to_string(static_cast<int>(message.type)) + " outcome " +
                std::to_string(static_cast<int>(message.outcome)) + " ticket " + std::to_string(message.ticket) + ' ' +
                message.path);
    const uint64_t fate = world_.below(100);
    for (int copies = fate < loss_ ? 0 : fate < 2 * loss_ ? 2 : 1; copies > 0; --copies) {
      if (members_[message.from].is_cut_off || members_[message.from].has_exited) return;
      world_.after(world_.delay(), [this, to, bytes] {
        std::optional<Message> arrived = decode(bytes, members_.size(), 1);
        if (!arrived) return world_.faults.emplace_back("a message was refused"), void();
        if (!members_[to].is_cut_off && !members_[to].has_exited) members_[to].node->exchange().receive(*arrived);
      });
    }
  }

  void tick() {
    for (Member& member : members_) {
      member.node->exchange().tick();
      if (world_.below(6) == 0) member.store.send_to_base("0", false);
    }
    world_.after(kTick, [this] { tick(); });
  }

  Task<Done> run_thread(Member& member) {
    ModelJob job{world_, member.store, *member.node};
    for (uint64_t calls = world_.below(30); calls > 0; --calls) {
      const bool is_answered = co_await job.call();
      failed_calls_ += is_answered ? 0 : 1;
    }
    co_return {};
  }

  Task<> run_job(Member& member) {
    std::vector<Task<Done>> threads;
    for (uint64_t count = 1 + world_.below(2); count > 0; --count) threads.push_back(run_thread(member));
    co_await all_of(std::move(threads));
    const bool is_whole = co_await member.node->hand_over_scratch();
    co_await world_.pause();
    for (const std::string& path : member.store.scratch()) member.store.local.erase(path);
    member.store.send_to_base("0");
    member.store.is_over = true;
    co_await member.node->leave(is_whole);
    member.has_exited = true;
    co_return {};
  }

  World world_;
  uint64_t loss_;  // in a hundred messages, as is the number that come twice
  std::deque<Member> members_;
  size_t failed_calls_ = 0;
};

// Gives the number of calls that failed with EIO.
size_t run_schedules(bool is_cut) {
  const char* chosen = std::getenv("SEA_TEST_SEEDS");
  char* rest = nullptr;
  const uint64_t first = std::strtoull(chosen != nullptr ? chosen : "0:60", &rest, 10);
  size_t failed_calls = 0;
  for (uint64_t seed = first; seed < first + std::strtoull(rest + 1, nullptr, 10); ++seed) {
    INFO("seed " << seed);
    Cluster cluster{seed, is_cut};
    const std::vector<std::string> broken_promises = cluster.run();
    CAPTURE(broken_promises);
    CHECK(broken_promises.empty());
    failed_calls += cluster.failed_calls();
  }
  return failed_calls;
}

TEST_CASE("every call sees what was true while it ran, and the base ends with every lasting file") {
  CHECK(run_schedules(false) == 0);
}

TEST_CASE("a node that is cut off causes errors, and never a wrong answer") { CHECK(run_schedules(true) > 0); }

}  // namespace
}  // namespace sea::peers::simulation
