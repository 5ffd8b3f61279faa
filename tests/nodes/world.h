// Simulated time and a simulated network, and what is true of the files. One seed gives one run.
#pragma once

#include <cinttypes>
#include <cstdio>
#include <functional>
#include <list>
#include <random>
#include <tuple>

#include "peers/protocol/node.h"
#include "support/path.h"

namespace sea::peers::simulation {

// A file's contents are one number. Nothing else is ever given the same one.
struct Thing {
  enum Kind : uint8_t { none, file, directory };
  Kind kind = none;
  uint64_t contents = 0;
  bool operator==(const Thing&) const = default;
  bool operator<(const Thing& other) const { return std::tie(kind, contents) < std::tie(other.kind, other.contents); }
};
using Tree = std::map<std::string, Thing>;

inline Thing thing_at(const Tree& tree, const std::string& path) {
  return tree.contains(path) ? tree.at(path) : Thing{};
}
inline bool is_scratch_path(const std::string& path) { return path.ends_with("/scratch"); }

class World final : public Scheduler {
 public:
  struct Pause : std::suspend_always {
    World* world;
    uint64_t length;
    void await_suspend(std::coroutine_handle<> waiter) const {
      world->after(length, [waiter] { waiter.resume(); });
    }
  };
  // All that each path has held while a call was under way.
  using Watch = std::map<std::string, std::set<Thing>>;

  explicit World(uint64_t seed) : random_{seed} {}

  uint64_t below(uint64_t limit) { return random_() % limit; }
  // Mostly short, and now and then long enough for much else to happen.
  uint64_t delay() { return below(below(12) == 0 ? 400 : 12); }
  Pause pause() { return {{}, this, delay()}; }
  void after(uint64_t length, std::function<void()> event) { events_.emplace(now_ + length, std::move(event)); }
  void spawn(Task<> task) override {
    after(0, [started = &tasks_.emplace_back(std::move(task))] { started->start(); });
  }
  void post(std::coroutine_handle<> waiter) override {
    after(0, [waiter] { waiter.resume(); });
  }
  // False if it has taken so long that something must be stuck.
  bool run_until(const std::function<bool()>& is_done) {
    constexpr uint64_t kLongestRun = 3'000'000;
    for (uint64_t steps = 0; !is_done(); ++steps) {
      if (steps == kLongestRun || now_ > kLongestRun) return false;
      auto event = events_.extract(events_.begin());
      now_ = event.key();
      event.mapped()();
    }
    return true;
  }
  void end_tasks() { tasks_.clear(); }

  void note(const std::string& event) const {
    if (is_verbose_) std::printf("%8" PRIu64 " %s\n", now_, event.c_str());
  }
  void make_true(const std::string& path, Thing thing) {
    note(path + " is now " + std::to_string(thing.kind) + ':' + std::to_string(thing.contents));
    for (Watch& watch : watches) watch.try_emplace(path, std::set{thing_at(truth, path)}).first->second.insert(thing);
    truth[path] = thing;
  }
  [[nodiscard]] bool was_true(const Watch& watch, const std::string& path,
                              const std::function<bool(Thing)>& fits) const {
    return watch.contains(path) ? std::ranges::any_of(watch.at(path), fits) : fits(thing_at(truth, path));
  }

  Tree truth;
  Tree base;
  std::list<Watch> watches;
  std::vector<std::string> faults;
  uint64_t last_contents = 0;

 private:
  std::mt19937_64 random_;
  bool is_verbose_ = std::getenv("SEA_TEST_VERBOSE") != nullptr;
  uint64_t now_ = 0;
  std::multimap<uint64_t, std::function<void()>> events_;
  std::list<Task<>> tasks_;
};

}  // namespace sea::peers::simulation
