#include <algorithm>
#include <filesystem>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/policy_inputs.h"
#include "launch/node.h"
#include "policies/match/explanation.h"
#include "policies/rules/variables.h"
#include "run/tiers/places.h"
#include "support/error.h"
#include "support/path.h"

namespace sea::cli {
namespace {

struct ExplainOptions {
  const std::string& policy;
  const Words& directories;
  const bool& json;
  const Words& operands;
  const Words& job;
};

struct Answer {
  std::string path;  // relative to its base
  Decision decision;
  std::vector<uint32_t> matches;
};

// As in a run, links among the directories are followed. The path need not exist.
std::string relative_to_base(const std::string& given, const Words& bases) {
  namespace fs = std::filesystem;
  fs::path path = fs::path{bases[0]} / given;
  while (!path.has_filename() && path.has_relative_path()) path = path.parent_path();
  std::error_code error;
  const fs::path directory = fs::weakly_canonical(path.parent_path(), error);
  std::string whole = (error ? path : directory / path.filename()).lexically_normal();
  if (whole.ends_with('/')) whole.pop_back();
  for (const std::string& base : bases) {
    if (whole == base) throw Refusal{shell_word(given) + " is a base itself; name a path in it"};
    if (is_within(whole, base)) return whole.substr(base.size() + 1);
  }
  throw Refusal{shell_word(given) + " is outside " + printable(bases[0]) +
                ", so no rule applies to it; name its base with --dir"};
}

void write_text(std::ostream& out, const policy::Policy& policy, const Answer& answer) {
  out << printable(answer.path) << ": " << policy::name_of(answer.decision.action) << '\n';
  if (answer.matches.empty()) out << "  No rule matches, and the default is flush.\n";
  for (const uint32_t place : answer.matches) {
    const policy::Rule& rule = policy.rules[place];
    out << "  " << printable(policy.source_name) << ':' << rule.line << ": " << policy::pattern_of(rule) << " ("
        << policy::effects_of(rule) << ") "
        << (place == answer.decision.rule  ? "is the first rule that matches.\n"
            : place < answer.decision.rule ? "adds to what a later rule decides.\n"
                                           : "also matches, but comes later.\n");
  }
  out << "  If the job creates it, it " << policy::meaning_of(answer.decision.action) << ".\n";
  if (answer.decision.action == Action::pack) {
    out << "  The archive is " << printable(answer.path.substr(0, answer.decision.packed_size)) << ".tar.zst"
        << (answer.decision.is_top_of_pack ? " if this is a directory. A file here is flushed.\n" : ".\n");
  }
  if (answer.decision.narrow) out << "  If it is a float32 .npy file, the base gets it as float16.\n";
  if (answer.decision.stable) out << "  No other job is expected to change or lock it during the run.\n";
  if (answer.decision.early) out << "  Its first version is flushed as soon as it is closed.\n";
  if (stays_local(answer.decision.action)) out << "  If the base had it before the run, it is kept.\n";
  if (answer.decision.prefetch) {
    out << "  If the base has it, it is fetched ahead of the job"
        << (answer.decision.lazy ? ", once that has opened one of the rule's files.\n" : ".\n");
  }
}

void write_rule(trace::JsonWriter& json, const policy::Policy& policy, uint32_t place) {
  const policy::Rule& rule = policy.rules[place];
  json.open('{').key("number").number(place + 1).key("line").number(rule.line);
  json.key(rule.kind == policy::PatternKind::glob ? "glob" : "regex").text(rule.pattern);
  json.key("action").text(policy::name_of(rule.action)).key("prefetch").boolean(rule.prefetch).close('}');
}

void write_json(trace::JsonWriter& json, const policy::Policy& policy, const Answer& answer) {
  const Decision& decision = answer.decision;
  json.key("path").bytes(answer.path).key("action").text(policy::name_of(decision.action));
  json.key("narrow").boolean(decision.narrow).key("stable").boolean(decision.stable);
  json.key("early").boolean(decision.early).key("lazy").boolean(decision.lazy);
  json.key("prefetch").boolean(decision.prefetch).key("expected_size_bytes");
  decision.expected_size > 0 ? json.number(decision.expected_size) : json.null();
  json.key("rule");
  if (answer.matches.empty()) json.null();
  if (!answer.matches.empty()) write_rule(json, policy, answer.matches[0]);
  json.key("later_rules").open('[');
  for (size_t index = 1; index < answer.matches.size(); ++index) write_rule(json, policy, answer.matches[index]);
  json.close(']');
}

int explain(const ExplainOptions& options) {
  const size_t first_path = options.policy.empty() ? 1 : 0;
  if (options.operands.size() <= first_path)
    throw Refusal{"name a policy and a path; write: sea policy explain --policy FILE PATH..."};
  const policy::Policy loaded = load_policy(first_path == 1 ? options.operands[0] : options.policy);
  const std::vector<RuleWord> rules = compile_policy(loaded, policy::variables_for(options.job, own_environment()));
  Words bases = run::choose_bases(options.directories);
  // Relative paths are in the first --dir.
  if (bases.size() > 1) {
    const std::string first = run::choose_bases({options.directories[0]})[0];
    std::stable_partition(bases.begin(), bases.end(), [&](const std::string& base) { return is_within(first, base); });
  }
  std::vector<Answer> answers;
  for (size_t index = first_path; index < options.operands.size(); ++index) {
    const std::string path = relative_to_base(options.operands[index], bases);
    answers.push_back({path, decision_for(rules, path), policy::matching_rules(rules, path)});
    // A pack rule may decide a path by matching a directory above it.
    std::vector<uint32_t>& matches = answers.back().matches;
    const uint32_t deciding = answers.back().decision.rule;
    if (deciding != Decision::kNoRule && std::ranges::count(matches, deciding) == 0)
      matches.insert(std::ranges::upper_bound(matches, deciding), deciding);
  }
  if (!options.json) {
    write_output({}, {}, [&](std::ostream& out) {
      for (const Answer& answer : answers) write_text(out, loaded, answer);
    });
    return 0;
  }
  print_json([&](trace::JsonWriter& json) {
    json.key("version").number(1);
    if (answers.size() == 1) write_json(json, loaded, answers[0]);
    json.key("paths").open('[');
    for (const Answer& answer : answers) {
      write_json(json.open('{'), loaded, answer);
      json.close('}');
    }
    json.close(']');
  });
  return 0;
}

}  // namespace

void add_policy_explain(Command& policy) {
  Command& command = policy.subcommand("explain", "Show which rule decides a path, and why");
  const ExplainOptions options{
      command.value("--policy", "FILE", kPolicyHelp),
      command.repeated("--dir", "DIR", "The base that the paths are in (default: the working directory)"),
      command.flag("--json", kJsonHelp), command.operands("PATH... [-- COMMAND...]"), command.job_after_operands()};
  command.does([options] { return explain(options); });
}

}  // namespace sea::cli
