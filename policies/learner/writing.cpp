#include "policies/learner/writing.h"

#include <algorithm>

#include "policies/learner/learner.h"
#include "policies/learner/ranges.h"
#include "support/text.h"
#include "support/units.h"

namespace sea::learner {
namespace {

constexpr size_t kMostListed = 5;
constexpr size_t kLongestQuote = 200;
// Starts each line of a rule that is on trial. Stored in the history.
constexpr std::string_view kOnTrial = "#~ ";

// The glob is printable already.
std::string toml_string(const std::string& glob) {
  if (glob.find_first_of("\\\"") != std::string::npos && glob.find('\'') == std::string::npos) return "'" + glob + "'";
  std::string text = "\"";
  for (const char c : glob) text.append(c == '\\' || c == '"' ? "\\" : "").push_back(c);
  return text + '"';
}

// Printable text, cut between two characters.
std::string cut(std::string text, size_t length = kLongestQuote) {
  if (text.size() <= length) return text;
  while ((static_cast<unsigned char>(text[length]) & 0xc0) == 0x80) --length;
  return text.erase(length) + "...";
}

std::string amount(const Tally& tally, std::string_view noun) {
  return counted(tally.files, noun) + (tally.bytes > 0 ? " (" + format_size(tally.bytes) + ")" : "");
}

std::string heading(const Conclusions& conclusions, const Observations& seen) {
  std::string text = "# Learned by `sea policy learn`. It changes when files travel, and never which ones are kept.\n";
  for (size_t index = 0; index < std::min(seen.jobs.size(), kMostListed); ++index) {
    std::string command;
    for (const std::string& word : seen.jobs[index].command) command += ' ' + shell_word(word);
    text += "# From " + cut(printable(seen.jobs[index].trace)) + ":" + cut(command) + '\n';
  }
  if (seen.jobs.size() > 1) text += "# Counts are sums over " + counted(seen.jobs.size(), "trace") + ".\n";
  std::string globs;
  for (const Draft& rule : conclusions.rules) globs += rule.glob();
  for (const Parameter& parameter : seen.jobs.front().parameters) {
    const std::string variable = "${" + parameter.name + '}';
    if (globs.find(variable) != std::string::npos)
      text += "# " + variable + " was " + cut(shell_word(parameter.value)) + '\n';
  }
  for (size_t index = 0; index < std::min(seen.warnings.size(), kMostListed); ++index)
    text += "# Warning: " + cut(seen.warnings[index], 2 * kLongestQuote) + '\n';
  return text + "version = 1\nlearned = true\n";
}

std::string settings(const Conclusions& conclusions) {
  const Evidence& rest = conclusions.evidence.back();
  std::string text = "\n# The job kept " + amount(rest.kept, "file") + " that no rule matches.\n# ";
  if (conclusions.delay == Delay::none) {
    text += "Each is flushed as soon as it is closed.\n[flush]\ndelay = \"0s\"\n";
  } else {
    text += "Each is flushed after the usual delay, which ";
    text += conclusions.delay == Delay::for_passing_files
                ? "keeps local the short-lived files that no rule defers.\n"
                : "spares sending the files that it writes again and again.\n";
  }
  if (conclusions.automatic_prefetch.value_or(true)) return text;
  return text + "\n# The job read too little of its inputs to fetch them.\n[prefetch]\nautomatic = false\n";
}

std::string reasons(const Draft& rule, const Evidence& evidence) {
  if (!rule.ranges.empty()) return "Read only parts of " + amount(evidence.skimmed, "input") + '.';
  if (rule.prefetch) {
    return "Read " + amount(evidence.read, "input") + (rule.action == Action::move ? " once each" : "") + ", from " +
           format_duration(evidence.first_read) + " into the job.";
  }
  if (rule.early)
    return "Wrote " + amount(evidence.kept, "file") + " once, and kept " + (evidence.kept.files == 1 ? "it." : "them.");
  if (rule.action != Action::defer)
    return "Kept " + amount(evidence.kept, "file") + (rule.action == Action::move ? " that it never read." : ".");
  std::string text;
  if (evidence.passing.files > 0) text = amount(evidence.passing, "file");
  if (evidence.passing_directories.files > 0)
    text += (text.empty() ? "" : " and ") + counted(evidence.passing_directories.files, "directory", "directories");
  text = "Made and then deleted or renamed " + text + '.';
  return evidence.kept.files == 0 ? text : text + " This also holds back " + amount(evidence.kept, "kept file") + '.';
}

std::string rule_text(const Draft& rule, const Evidence& evidence) {
  constexpr uint64_t kMebibyte = 1 << 20;
  std::string text = "[[rule]]\nglob = " + toml_string(rule.glob()) + '\n';
  if (rule.prefetch) text += "prefetch = true\n";
  if (!rule.ranges.empty()) text += "ranges = " + ranges_text(rule.ranges) + '\n';
  if (rule.lazy) text += "lazy = true\n";
  if (rule.early) text += "early = true\n";
  if (!(rule.prefetch || rule.early) || rule.action != Action::flush)
    text += "action = \"" + std::string{policy::name_of(rule.action)} + "\"\n";
  const uint64_t largest = std::max(evidence.kept.largest, evidence.passing.largest);
  if (rule.sized && largest >= kMebibyte)
    text += "size = \"" + std::to_string((largest + kMebibyte - 1) / kMebibyte) + "M\"  # the largest\n";
  return text;
}

std::string replaced(std::string text, std::string_view old, std::string_view by) {
  for (size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += by.size()) text.replace(at, old.size(), by);
  return text;
}

std::string trial_text(const Draft& rule, std::string lines) {
  lines.pop_back();
  return std::string{rule.prefetch ? "# Not used, since the run before did not foresee these inputs."
                                   : "# Not used, since the job changed or removed files that such a rule had named."} +
         " It will be once it fits the next run." + replaced('\n' + lines, "\n", '\n' + std::string{kOnTrial}) + '\n';
}

std::string suggestion_text(const Suggestion& suggestion) {
  const std::string saving =
      suggestion.action == "scratch"
          ? "This looks like a working directory. If nobody needs what is left in it, this DELETES it,\n"
            "# and saves sending " +
                amount(suggestion.kept, "file")
          : "If an archive will do,  this makes one file on the base\n"
            "# in place of " +
                amount(suggestion.kept, "file");
  return "\n# " + saving +
         ". To use it, put it before the other rules.\n# [[rule]]\n# glob = " + toml_string(suggestion.glob) +
         "\n# action = \"" + std::string{suggestion.action} + "\"\n";
}

}  // namespace

std::string policy_text(const Conclusions& conclusions, const Observations& seen) {
  std::string text = heading(conclusions, seen) + settings(conclusions);
  for (size_t index = 0; index < conclusions.rules.size(); ++index) {
    const Draft& rule = conclusions.rules[index];
    text += "\n# " + reasons(rule, conclusions.evidence[index]) + '\n' + rule_text(rule, conclusions.evidence[index]);
  }
  for (const Suggestion& suggestion : conclusions.suggestions) text += suggestion_text(suggestion);
  return text;
}

std::string history_text(const Conclusions& conclusions) {
  std::string text =
      "# Learned from this script's last good run. It adds to the defaults, and changes only when files travel.\n"
      "version = 1\nlearned = true\n";
  for (size_t index = 0; index < conclusions.rules.size(); ++index) {
    const Draft& rule = conclusions.rules[index];
    const std::string lines = rule_text(rule, conclusions.evidence[index]);
    text +=
        "\n# " + reasons(rule, conclusions.evidence[index]) + '\n' + (rule.on_trial ? trial_text(rule, lines) : lines);
  }
  return text;
}

std::string with_rules_on_trial(std::string_view text) {
  return replaced(std::string{text}, '\n' + std::string{kOnTrial}, "\n");
}

}  // namespace sea::learner
