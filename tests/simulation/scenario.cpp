#include "scenario.h"

namespace sea::simulation {
namespace {

std::vector<std::string> some_of(Random& random, std::initializer_list<const char*> choices, size_t least) {
  std::vector<std::string> chosen{choices.begin(), choices.end()};
  for (size_t drops = random.below(choices.size() - least + 1); drops > 0; --drops)
    chosen.erase(chosen.begin() + random.below(chosen.size()));
  return chosen;
}

Misfortunes choose_misfortunes(Random& random) {
  Misfortunes chosen;
  if (random.one_in(3)) {
    chosen.faults = 1 + random.below(3);
    chosen.only_syncs_fail = random.one_in(4);
    chosen.fault_every = chosen.only_syncs_fail ? 3 : random.pick({8, 30, 100});
    chosen.faults_strike_job = random.one_in(4);
  }
  if (random.one_in(5)) chosen.refused_writes = 1 + random.below(10);
  if (random.one_in(3)) {
    chosen.kills = 1 + random.below(3);
    chosen.kill_every = random.pick({60, 200, 600});
    chosen.kills_job = random.one_in(2);
    chosen.kills_mover = !chosen.kills_job || random.one_in(2);
    chosen.kills_all_at_once = random.one_in(4);
  }
  return chosen;
}

}  // namespace

Scenario::Scenario(Random& random) {
  sharing = random.pick(
      {Sharing::none, Sharing::none, Sharing::none, Sharing::processes, Sharing::processes, Sharing::other_node});
  processes = sharing == Sharing::processes ? 2 + random.below(3) : random.pick({1, 1, 1, 2});
  deeds = 2 + random.below(processes == 1 ? 12 : 6);
  mix = {random.pick({Deed::write, Deed::write, Deed::compress})};
  for (uint32_t count = 2 + random.below(8); count > 0; --count) mix.push_back(static_cast<Deed>(random.below(kDeeds)));
  longest_pause = random.pick<Nanoseconds>({0, kMillisecond, 50 * kMillisecond, 50 * kMillisecond, 8 * kSecond});
  directories = some_of(random, {"", "d/", "e/", "d/f/"}, 1);
  files = some_of(random, {"a", "b", "c.x", "t.y"}, 2);

  delay = random.pick({"0s", "0s", "10ms", "5s"});
  checkpoint = random.pick({"5ms", "100ms", "30s"});
  action_for_x = random.pick({"", "", "", "defer", "defer", "move", "direct"});
  action_for_y = random.pick({"", "", "", "scratch", "scratch", "defer"});
  action_for_rest = random.pick({"", "", "", "", "move", "move", "defer"});
  tier_budget = random.pick<int64_t>({1 << 30, 1 << 30, 1 << 30, 4096, 12288});
  drains = random.one_in(10);
  is_slow = random.one_in(2);
  is_stable = is_slow && sharing != Sharing::other_node && action_for_x != "direct" && random.one_in(3);
  has_cache = is_slow && random.one_in(3);

  machine.base_latency = random.pick<Nanoseconds>({0, 200 * kMicrosecond, 10 * kMillisecond});
  machine.clock_tick = random.pick<Nanoseconds>({1, 4 * kMillisecond});
  machine.reuses_inodes = random.one_in(2);
  machine.has_leases = !random.one_in(10);
  bias.switch_every = random.pick({2, 8, 50});
  bias.stall_every = random.pick({0, 40, 200});
  bias.longest_stall = random.pick({2 * kMillisecond, 60 * kMillisecond, 3 * kSecond});
  misfortunes = choose_misfortunes(random);

  // Four processes churn: they make the calls that go straight to the base, on very few names.
  if (processes < 4) return;
  mix = {Deed::write,
         Deed::append,
         Deed::append,
         Deed::rename,
         Deed::link,
         Deed::unlink,
         Deed::rename_directory,
         Deed::rename_directory,
         random.pick({Deed::mkdir, Deed::rmdir})};
  directories = {"d/", "e/"};
  files.resize(2);
  longest_pause = random.pick<Nanoseconds>({0, kMillisecond});
}

std::string Scenario::policy() const {
  std::string text = "[flush]\n";
  text.append("delay = \"").append(delay).append("\"\ncheckpoint = \"").append(checkpoint).append("\"\n");
  for (const auto& [glob, action] :
       {std::pair{"**/*.x", action_for_x}, {"**/*.y", action_for_y}, {"**", action_for_rest}}) {
    if (!action.empty())
      text.append("[[rule]]\nglob = \"").append(glob).append("\"\naction = \"").append(action).append("\"\n");
  }
  return text;
}

bool Scenario::has_action(std::string_view path, std::string_view action) const {
  return (action_for_x == action && path.find(".x") != std::string_view::npos) ||
         (action_for_y == action && path.find(".y") != std::string_view::npos);
}

std::string Scenario::home_of(size_t process) const {
  return 'p' + std::to_string(sharing == Sharing::none ? process : 0);
}

std::string Scenario::text() const {
  constexpr std::array kSharing{"each in its own directory", "racing", "racing with another node"};
  return std::to_string(processes) + " processes, " + kSharing[static_cast<size_t>(sharing)] + "; a tier of " +
         std::to_string(tier_budget) + " bytes" + (machine.has_leases ? "" : "; no leases") +
         (is_slow ? "; a slow base" : "") + (is_stable ? "; stable" : "") + (has_cache ? "; a cache" : "") +
         (machine.reuses_inodes ? "; inode numbers are used again" : "") +
         (machine.clock_tick > 1 ? "; coarse file times" : "") + '\n' + policy();
}

}  // namespace sea::simulation
