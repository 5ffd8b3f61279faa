#include "trace/policy_input/observations.h"

#include <algorithm>
#include <unordered_set>

#include "policies/learner/ranges.h"
#include "policies/rules/variables.h"
#include "support/path.h"
#include "support/text.h"

namespace sea::learner {
namespace {

constexpr uint64_t kLargestFile = uint64_t{1} << 44;  // keeps sums exact, whatever a damaged trace says

// As the analysis calls a file that was made with O_TMPFILE.
bool is_unnamed(const trace::File& file) {
  const std::string_view name = last_component(file.path);
  return file.role == trace::Role::temporary && name.size() > 1 && name[0] == '#' &&
         name.find_first_not_of("0123456789", 1) == std::string_view::npos;
}

Fate fate_of(const trace::File& file) {
  constexpr uint64_t kOneRequest = 128 << 10;  // reading any of it costs about as much as reading it all
  if (file.role != trace::Role::input) return file.role == trace::Role::temporary ? Fate::passing : Fate::kept;
  const uint64_t read = file.distinct_bytes_read();
  const bool is_worth_it =
      file.size <= kOneRequest || learner::is_worth_fetching_whole(file.size, read, file.ranges_read.size());
  return read > 0 && is_worth_it ? Fate::read : Fate::skimmed;
}

std::vector<Range> ranges_of(const trace::File& file) {
  std::vector<Range> ranges;
  if (fate_of(file) != Fate::skimmed) return ranges;
  for (const trace::Range& range : file.ranges_read) ranges.push_back({range.start, range.end});
  return ranges;
}

std::vector<std::string> doubts_about(const trace::Analysis& analysis) {
  std::vector<std::string> doubts;
  if (!analysis.warning.empty())
    doubts.emplace_back(
        "it is cut short or damaged, so files that the job went on to delete look kept; trace it again");
  if (analysis.lost_events > 0)
    doubts.push_back("it lost " + counted(analysis.lost_events, "event") + ", so files may be missing; trace it again");
  if (analysis.exit_status != 0)
    doubts.push_back("its job failed with status " + std::to_string(analysis.exit_status) +
                     ", and may not have done all its work; trace a run that succeeds");
  if (std::ranges::any_of(analysis.programs, &trace::Program::unseen)) doubts.push_back(analysis.blind_spots());
  if (std::ranges::none_of(analysis.files, &trace::File::managed))
    doubts.emplace_back("its job used no file in a base; trace it with --dir set to where its data is");
  return doubts;
}

}  // namespace

void observe(Observations& seen, const std::string& trace_name, const trace::Analysis& analysis) {
  for (const std::string& doubt : doubts_about(analysis)) seen.warnings.push_back(printable(trace_name) + ": " + doubt);

  const trace::Beginning& beginning = analysis.beginning;
  std::map<std::string, std::string> environment;
  for (const trace::Variable& variable : analysis.variables) environment.emplace(variable.name, variable.value);
  const auto index = static_cast<uint32_t>(seen.jobs.size());
  seen.jobs.push_back(
      {trace_name, beginning.command, beginning.bases, policy::variables_for(beginning.command, environment)});

  for (const trace::Directory& directory : analysis.directories) {
    if (const auto path = directory.listings > 0 ? relative_to(beginning.bases, directory.path) : std::nullopt)
      seen.jobs.back().listed.insert(path->empty() ? "" : *path + '/');
  }

  std::unordered_set<std::string_view> added;
  const auto add_name = [&](const std::string& absolute, Name name) {
    name.path = relative_to(beginning.bases, absolute).value_or("");
    if (!name.path.empty() && added.insert(absolute).second) seen.names.push_back(std::move(name));
  };
  for (const trace::File& file : analysis.files) {
    if (is_unnamed(file)) continue;
    add_name(file.path, {.job = index,
                         .fate = fate_of(file),
                         .size = std::min(file.size, kLargestFile),
                         .first_use = file.first_use,
                         .opens = file.opens,
                         .opens_to_write = file.opens_to_write,
                         .read_back = file.role == trace::Role::intermediate,
                         .ranges = ranges_of(file)});
  }
  for (const trace::PassingName& name : analysis.passing_names)
    add_name(name.path, {.job = index, .fate = name.is_directory ? Fate::passing_directory : Fate::passing});
}

}  // namespace sea::learner
