#include "run/summary/gain.h"

#include <algorithm>
#include <cmath>

#include "support/text.h"
#include "support/units.h"

namespace sea::run {
namespace {

// The requests that a client makes without Sea.
constexpr uint64_t kToCreate = 5;
constexpr uint64_t kToOpen = 3;
constexpr uint64_t kToReadAgain = 1;  // from the page cache
constexpr uint64_t kToRemove = 3;
constexpr uint64_t kToRename = 3;

// Bytes a second, for a run in which no large file has travelled. Few jobs get more from a shared file system.
constexpr double kFastLink = 1 << 30;

// Something that still went to the base.
struct Remainder {
  Nanoseconds cost;
  std::string what;
  std::string advice;
};

std::string joined(const auto& names, size_t most) {
  std::string text;
  size_t count = 0;
  for (const std::string& name : names) {
    if (++count <= most) text += (text.empty() ? "" : ", ") + printable(name);
  }
  return count > most ? text + " and " + with_commas(count - most) + " more" : text;
}

// More than two digits would claim too much.
std::string roughly(Nanoseconds time) {
  Nanoseconds step = kMillisecond;
  while (time >= 100 * step) step *= 10;
  return format_duration((time + step / 2) / step * step);
}

class Assessor {
 public:
  Assessor(const RunReport& report, const Ending& ending) : report_{report}, ending_{ending} {}

  [[nodiscard]] Gain assess() const {
    Gain gain{saved()};
    gain.verdict = verdict(gain.saved);
    std::vector<Remainder> remainders{flushing()};
    for (const auto& found :
         {needless_flushing(), stepping_aside(), lack_of_room(), writing(), reading(), other_mount()}) {
      if (found) remainders.push_back(*found);
    }
    for (const Remainder& each : remainders) gain.remainder += (gain.remainder.empty() ? "" : "; ") + each.what;
    std::erase_if(remainders, [&](const Remainder& each) { return each.advice.empty() || each.cost < noticeable(); });
    if (!remainders.empty()) gain.advice = std::ranges::max(remainders, {}, &Remainder::cost).advice;
    return gain;
  }

 private:
  [[nodiscard]] Nanoseconds cost(uint64_t requests, uint64_t bytes = 0) const {
    const double transfer =
        static_cast<double>(bytes) / (ending_.bytes_a_second > 0 ? ending_.bytes_a_second : kFastLink);
    return static_cast<Nanoseconds>(requests) * ending_.round_trip + std::llround(transfer * kSecond);
  }
  [[nodiscard]] Nanoseconds noticeable() const { return std::max(50 * kMillisecond, ending_.job_time / 50); }

  [[nodiscard]] uint64_t bytes_spared() const {
    return report_.bytes_never_sent + report_.bytes_flushed + report_.prefetched_bytes_used;
  }
  [[nodiscard]] uint64_t requests_spared() const {
    const uint64_t first_reads = std::min(report_.prefetched_files_used, report_.copies_opened);
    return kToCreate * report_.files_created + kToOpen * (report_.locals_opened + first_reads) +
           kToReadAgain * (report_.copies_opened - first_reads) + kToRemove * report_.files_never_sent +
           kToRename * report_.renames + report_.requests_made_ahead;
  }

  // The wait for those takes the place of reading the base, at a speed that this node never sees.
  [[nodiscard]] bool has_large_inputs_from_nodes() const {
    return report_.input_bytes_from_nodes > report_.inputs_from_nodes * (1 << 20);
  }

  [[nodiscard]] std::optional<Nanoseconds> saved() const {
    if (ending_.slow_bases.empty() || ending_.round_trip == 0) return {};
    const Nanoseconds waited =
        report_.waited_for_mover - (has_large_inputs_from_nodes() ? report_.waited_for_inputs : 0);
    // Threads that wait side by side cannot hold the job up for longer than it ran.
    return std::max(cost(requests_spared(), bytes_spared()) - waited, -ending_.job_time) - ending_.flush_time;
  }

  [[nodiscard]] std::string verdict(std::optional<Nanoseconds> saved) const {
    const std::string spared = amount(report_.files_never_sent, report_.bytes_never_sent) + " never had to travel";
    std::string tail = report_.files_never_sent > 0 ? "; " + spared : "";
    const std::string from_nodes = format_size(report_.input_bytes_from_nodes) + " of inputs came from other nodes";
    if (ending_.slow_bases.empty())
      return "saved little or no time, since " + joined(report_.bases, 1) +
             (report_.bases.size() > 1 ? " are" : " is") + " already on this node" + tail;
    const std::string place = joined(ending_.slow_bases, 1);
    if (!saved) return "could not time " + place + ", and so cannot say what it saved" + tail;
    const std::string job = ", in a job of " + format_duration(ending_.job_time);
    if (has_large_inputs_from_nodes() && *saved < noticeable())
      return "cannot say how much time it saved" + job + ": " + from_nodes + tail;
    if (has_large_inputs_from_nodes()) tail += "; " + from_nodes;
    if (*saved <= -noticeable()) return "saved no time, and cost about " + roughly(-*saved) + job + tail;
    if (*saved < noticeable())
      return "saved little or no time" + job +
             (cost(requests_spared(), bytes_spared()) < noticeable()
                  ? ": few of its uses of " + place + " could be kept local"
                  : "") +
             tail;
    const bool lacks_bytes = ending_.bytes_a_second == 0 && bytes_spared() >= uint64_t{64} << 20;
    return (lacks_bytes ? "saved probably more than " : "saved about ") + roughly(*saved) + " of waiting for " + place +
           job + tail;
  }

  [[nodiscard]] Remainder flushing() const {
    constexpr uint64_t kManyFiles = 1000;
    constexpr uint64_t kSmallFile = 64 << 10;
    const uint64_t changes = report_.bytes_appended + report_.bytes_patched;
    std::string what =
        "flushed " + amount(report_.files_flushed, report_.bytes_flushed - std::min(report_.bytes_flushed, changes));
    if (changes > 0) what += ", " + format_size(changes) + " of changes to other files";
    if (report_.names_removed > 0) what += " and " + counted(report_.names_removed, "deletion");
    const bool are_many_small =
        report_.files_flushed >= kManyFiles && report_.bytes_flushed / report_.files_flushed < kSmallFile;
    return {ending_.flush_time, what + ", done " + format_duration(ending_.flush_time) + " after the job",
            are_many_small && !ending_.slow_bases.empty()
                ? "give the directories of small files a `pack` rule in a --policy, if only jobs under Sea read them, "
                  "or a `scratch` rule if nothing does"
                : ""};
  }

  [[nodiscard]] std::optional<Remainder> stepping_aside() const {
    if (ending_.unintercepted.empty()) return {};
    const uint64_t opens = report_.opened_on_base_to_read + report_.opened_on_base_to_write;
    const bool has_own_summary = ending_.unintercepted == std::set<std::string>{"sea run"};
    // What such a program itself does on the base is not seen, so a job that did little else is taken to have waited
    // for it.
    const bool did_little_else = cost(requests_spared()) < noticeable() && !ending_.slow_bases.empty();
    return Remainder{
        cost(kToCreate * report_.files_written_through + kToOpen * opens) + (did_little_else ? noticeable() : 0),
        "stepped aside, at the base's speed, for what it cannot see into: " + joined(ending_.unintercepted, 10),
        has_own_summary ? ""
                        : "start " + joined(ending_.unintercepted, 1) +
                              " outside `sea run`, or start Sea inside it if it runs other programs"};
  }

  [[nodiscard]] int64_t room() const {
    int64_t total = 0;
    for (const RunReport::Tier& tier : report_.tiers) total += std::max(tier.budget, tier.peak);
    return total;
  }
  [[nodiscard]] bool were_tiers_full() const {
    const auto is_full = [](const RunReport::Tier& tier) { return tier.peak >= tier.budget - tier.budget / 4; };
    return report_.waited_for_room > 0 ? report_.footprint >= room() / 2 : std::ranges::all_of(report_.tiers, is_full);
  }

  [[nodiscard]] std::optional<Remainder> lack_of_room() const {
    if (!were_tiers_full() || ending_.slow_bases.empty() ||
        (report_.waited_for_room == 0 && report_.files_written_through == 0))
      return {};
    const auto excess = static_cast<uint64_t>(std::max<int64_t>(report_.footprint - room(), 0));
    return Remainder{
        report_.waited_for_room + cost(kToCreate * report_.files_written_through, excess) +
            (excess > 0 ? noticeable() : 0),
        std::string{"the tiers were full"} +
            (ending_.shares_room ? ", with a part of their room left to other runs" : ""),
        "add a --tier with more room; the job's files took " + format_size(report_.footprint) + " at their peak"};
  }

  // They are sent in the background, and so hold up the job only by a part of their time.
  [[nodiscard]] std::optional<Remainder> needless_flushing() const {
    if (report_.files_sent_in_vain == 0 || ending_.slow_bases.empty()) return {};
    const bool is_avoidable = !were_tiers_full() && ending_.unintercepted.empty();
    return Remainder{cost((kToCreate + kToRemove) * report_.files_sent_in_vain, report_.bytes_sent_in_vain) / 2,
                     "the job later removed " + amount(report_.files_sent_in_vain, report_.bytes_sent_in_vain) +
                         " that had travelled",
                     is_avoidable
                         ? "give its temporary files a `defer` rule in a --policy, which `sea policy learn` can write"
                         : ""};
  }

  [[nodiscard]] std::optional<Remainder> writing() const {
    const uint64_t created = report_.files_written_through;
    const uint64_t opens = report_.opened_on_base_to_write;
    if (created + opens == 0) return {};
    Remainder found{cost(kToCreate * created + kToOpen * opens),
                    created > 0 ? counted(created, "file") + " went straight to the base" : ""};
    if (opens > 0)
      found.what += (created > 0 ? ", and " : "") + ("the job made " + counted(opens, "open") + " on the base") +
                    " to change files";
    if (!ending_.unintercepted.empty() || ending_.slow_bases.empty()) return found;
    if (report_.is_among_nodes) {
      found.what += ", since tasks on other nodes may share them";
    } else if (were_tiers_full()) {
      found.what += ", for lack of room";
    } else if (report_.has_direct_rule) {
      found.what += ", as a `direct` rule may ask";
    } else if (!report_.has_stable_files && opens > 0) {
      found.what += ", since other jobs may share them";
      // Sea does not time the reads and writes on an open file, and whoever locks one makes many.
      found.cost += report_.has_locked ? ending_.job_time / 2 : noticeable();
      found.advice = "add --stable " + shell_word(ending_.slow_bases[0]) +
                     ", or name a part of it, if no other job changes those files during the run";
    }
    return found;
  }

  [[nodiscard]] std::optional<Remainder> reading() const {
    const uint64_t opens = report_.opened_on_base_to_read;
    const uint64_t fetched = report_.files_prefetched - std::min(report_.files_prefetched, report_.files_from_cache);
    if (opens + fetched == 0 || ending_.round_trip == 0) return {};
    Remainder found{cost(kToOpen * opens) + report_.waited_for_inputs,
                    fetched > 0 ? "fetched " + counted(fetched, "input") : ""};
    if (opens > 0)
      found.what += (fetched > 0 ? ", and " : "") + ("the job made " + counted(opens, "open") + " on the base") +
                    " to read what the node did not have";
    if (!ending_.has_cache && ending_.unintercepted.empty())
      found.advice = "add --cache DIR, on this node's own disk, if later jobs here read the same inputs or software";
    return found;
  }

  [[nodiscard]] std::optional<Remainder> other_mount() const {
    // Fewer than this are a shell's look along its PATH, or the like.
    constexpr uint64_t kCallsWorthNaming = 20;
    Remainder found{};
    std::string options;
    for (const auto& [mount, calls] : report_.other_mounts) {
      if (calls < kCallsWorthNaming) continue;
      found.what += (options.empty() ? "the job also made " : " and ") + counted(calls, "call") +
                    " on the network mount " + printable(mount);
      found.cost += cost(calls) + noticeable();
      options += " --dir " + shell_word(mount);
    }
    if (options.empty()) return {};
    found.what += ", which Sea does not manage";
    // Any --dir takes the place of the working directory.
    for (const std::string& base : report_.bases) options += " --dir " + shell_word(base);
    found.advice = "use" + options + ", or --dir auto";
    return found;
  }

  const RunReport& report_;
  const Ending& ending_;
};

}  // namespace

Gain Gain::of(const RunReport& report, const Ending& ending) { return Assessor{report, ending}.assess(); }

}  // namespace sea::run
