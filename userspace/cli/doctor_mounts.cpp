#include "cli/doctor_mounts.h"

#include <algorithm>
#include <filesystem>

#include "launch/job.h"
#include "launch/node.h"
#include "run/summary/base_latency.h"
#include "support/deadline.h"
#include "support/text.h"
#include "support/units.h"
#include "view/software.h"

namespace sea::cli {
namespace {

namespace fs = std::filesystem;

constexpr Nanoseconds kLongestLook = 3 * kSecond;

std::string describe_latency(const std::string& mount) {
  constexpr size_t kSamples = 9;
  std::vector<Nanoseconds> times;
  for (const Nanoseconds end = sys::now() + kLongestLook / 3; times.size() < kSamples && sys::now() < end;) {
    const std::optional<Nanoseconds> time = run::time_round_trip(mount);
    if (!time) return "you may not enter it";
    times.push_back(*time);
  }
  std::ranges::sort(times);
  return "a request takes " + format_duration(times[times.size() / 2]);
}

// A line for each directory, with the variable that names it.
std::string software_on(const std::string& mount) {
  const std::vector<Mount> mounted = mounts();
  std::vector<std::string_view> names{view::kSoftwareVariables.begin(), view::kSoftwareVariables.end()};
  names.emplace_back("PATH");
  std::vector<std::string> trees;
  std::string lines;
  for (const std::string_view marked : names) {
    const std::string name{marked.substr(0, marked.find('*'))};
    for (const std::string& item : split(variable(name.c_str()), ':')) {
      std::error_code error;
      fs::path tree = item.starts_with('/') ? fs::canonical(item, error) : "";
      if (name == "PATH" && tree.filename() == "bin") tree = tree.parent_path();
      const Mount* holding = tree.empty() ? nullptr : mount_holding(mounted, tree.native());
      const auto holds_it = [&](const std::string& other) { return is_within(tree.native(), other); };
      if (holding == nullptr || holding->path != mount || std::ranges::any_of(trees, holds_it)) continue;
      trees.push_back(tree);
      lines += printable(tree.native()) + " (" + name + ")\n";
    }
  }
  return lines;
}

}  // namespace

void examine_network_mounts(const std::vector<std::string>& only_for, void (*say)(const char*, const std::string&)) {
  std::vector<std::string> paths = network_mounts();
  const std::vector<Mount> mounted = mounts();
  if (paths.empty()) say("mount", "this node has no network mount, so Sea has little to gain here");
  std::erase_if(paths, [&](const std::string& path) {
    return !only_for.empty() &&
           std::ranges::none_of(only_for, [&](const std::string& base) { return is_within(base, path); });
  });
  for (const std::string& path : paths) {
    const std::optional<std::string> latency = run_within(kLongestLook, [&] { return describe_latency(path); });
    const Mount* mount = mount_holding(mounted, path);
    say("mount", printable(path) + " (" + (mount != nullptr ? printable(mount->type) : "gone") +
                     "): " + latency.value_or("no answer in " + format_duration(kLongestLook) + "; it may be hung"));
    const auto software = latency ? run_within(kLongestLook, [&] { return software_on(path); }) : std::nullopt;
    for (const std::string& line : split(software.value_or(""), '\n')) {
      if (!line.empty()) say("  software", line + ": a run speeds up its reading, with no option");
    }
  }
}

}  // namespace sea::cli
