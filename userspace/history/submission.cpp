#include "history/submission.h"

#include <wordexp.h>

#include <filesystem>
#include <map>
#include <set>
#include <sstream>

#include "history/script_files.h"
#include "policies/predictor/script.h"
#include "run/cluster/durations.h"
#include "support/fd.h"
#include "support/path.h"
#include "support/units.h"

namespace sea::history {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;
// By their long names.
using Options = std::map<std::string, std::string>;

// As a shell splits and expands them, up to the first operator or comment. No command is run.
Words shell_words(const std::string& line, int flags = 0) {
  wordexp_t expanded{};
  for (const size_t end : {line.find(" #"), std::min(line.find(" #"), line.find_first_of(";|&<>`("))}) {
    if (wordexp(line.substr(0, end).c_str(), &expanded, WRDE_NOCMD | flags) != 0) continue;
    Words words{expanded.we_wordv, expanded.we_wordv + expanded.we_wordc};
    wordfree(&expanded);
    if (end != std::string::npos && line[end] == '>' && !words.empty() && words.back() == "2") words.pop_back();
    return words;
  }
  return {};
}

// Gives the index of the first word that is neither an option nor its value.
size_t read_options(const Words& words, size_t at, Options& options) {
  static const std::map<char, std::string> kShort{{'c', "cpus-per-task"}, {'n', "ntasks"},   {'N', "nodes"},
                                                  {'t', "time"},          {'J', "job-name"}, {'D', "chdir"}};
  constexpr std::string_view kShortFlags = "hHkOQsvVW";
  static const std::set<std::string> kFlags{
      "contiguous",    "exclusive", "hold",  "ignore-pbs", "no-kill",      "no-requeue", "overcommit",
      "oversubscribe", "parsable",  "quiet", "requeue",    "sea",          "spread-job", "test-only",
      "use-min-nodes", "verbose",   "wait",  "nice",       "get-user-env", "propagate",  "reboot"};
  for (; at < words.size() && words[at].size() > 1 && words[at].starts_with('-'); ++at) {
    const std::string& word = words[at];
    const bool is_long = word.starts_with("--");
    const size_t name_end = is_long ? std::min(word.find('='), word.size()) : 2;
    const std::string name = is_long                    ? word.substr(2, name_end - 2)
                             : kShort.contains(word[1]) ? kShort.at(word[1])
                                                        : word.substr(1, 1);
    const bool is_flag = is_long ? kFlags.contains(name) : kShortFlags.find(word[1]) != std::string_view::npos;
    if (name_end < word.size()) {
      options[name] = word.substr(name_end + (is_long ? 1 : 0));
    } else if (!is_flag && at + 1 < words.size()) {
      options[name] = words[++at];
    }
  }
  return at;
}

// Slurm stops reading them at the first command.
Options directives_in(const std::string& script) {
  constexpr std::string_view kDirective = "#SBATCH";
  Options options;
  std::istringstream lines{script};
  for (std::string line; std::getline(lines, line) && predictor::normalised(line).empty();) {
    std::erase(line, '\r');
    if (line.starts_with(kDirective)) read_options(shell_words(line.substr(kDirective.size())), 0, options);
  }
  return options;
}

void take_request(Options options, predictor::Task& task) {
  constexpr int64_t kMost = 1 << 20;
  const auto is_bare = [](const std::string& text) {
    return !text.empty() && text.find_first_not_of("0123456789") == std::string::npos;
  };
  const auto count = [&](const char* name) {
    return std::clamp<int64_t>(std::strtoll(options[name].c_str(), nullptr, 10), 1, kMost);
  };
  const auto memory = [&](const char* name) {
    return static_cast<int64_t>(
        std::min<uint64_t>(parse_size(options[name] + (is_bare(options[name]) ? "M" : "")).value_or(0), kMost << 22));
  };
  const int64_t tasks = std::max(count("ntasks-per-node"), (count("ntasks") + count("nodes") - 1) / count("nodes"));
  task.requested_cpus = std::min(count("cpus-per-task") * tasks, kMost);
  task.requested_memory = memory("mem") > 0 ? memory("mem") : memory("mem-per-cpu") * task.requested_cpus;
  task.requested_seconds = run::parse_clock(options["time"]).value_or(0) * (is_bare(options["time"]) ? 60 : 1);
}

// Has the environment stand in for a script's arguments, since wordexp would take Sea's own, and say where it is
// submitted.
std::string with_arguments(std::string script, const std::string& path, std::span<const std::string> arguments) {
  const std::string prefix = "SEA_ARGUMENT_";
  std::error_code error;
  setenv("SLURM_SUBMIT_DIR", fs::current_path(error).c_str(), 1);
  setenv((prefix + '0').c_str(), path.c_str(), 1);
  std::string all;
  for (size_t number = 1; number <= arguments.size(); ++number) {
    setenv((prefix + std::to_string(number)).c_str(), arguments[number - 1].c_str(), 1);
    all += " \"${" + prefix + std::to_string(number) + "}\"";
  }
  for (const std::string_view every : {"\"$@\"", "\"${@}\"", "$@", "$*"}) {
    for (size_t at = 0; (at = script.find(every, at)) != std::string::npos;) script.replace(at, every.size(), all);
  }
  const auto is_digit = [&](size_t at) { return at < script.size() && script[at] >= '0' && script[at] <= '9'; };
  for (size_t at = 0; (at = script.find('$', at)) != std::string::npos; ++at) {
    if (is_digit(at + 1)) script.replace(at + 1, 1, '{' + prefix + script[at + 1] + '}');
    if (script[at + 1] == '{' && is_digit(at + 2)) script.insert(at + 2, prefix);
  }
  return script;
}

struct RunLine {
  Words command;
  fs::path directory;
};

// Takes a `cd` off the front of a line. `directory` is empty once it cannot be told, as after `cd -`, or a `cd` through
// a variable that the script sets.
void follow_cd(std::string& line, fs::path& directory) {
  if (!line.starts_with("cd ")) return;
  // The expansion of ${NAME:?} would print its complaint.
  const Words words = line.find(":?") == std::string::npos ? shell_words(line, WRDE_UNDEF) : Words{};
  const bool is_known = words.size() > 1 && (!directory.empty() || words.back().starts_with('/'));
  std::error_code error;
  directory = is_known ? fs::canonical(directory / words.back(), error) : fs::path{};
  line.erase(0, line.find_first_not_of(";& ", line.find_first_of(";&")));
}

// The lines that have a `sea run`, in a script that starts in `directory`.
std::vector<RunLine> run_lines_in(std::string script, fs::path directory) {
  for (size_t at = 0; (at = script.find("\\\n", at)) != std::string::npos;) script.replace(at, 2, " ");
  std::vector<RunLine> found;
  std::istringstream lines{script};
  for (std::string line; std::getline(lines, line);) {
    follow_cd(line, directory);
    const bool may_run = line.find("sea run ") != std::string::npos && !line.starts_with("echo ");
    const Words words = may_run ? shell_words(line) : Words{};
    auto at = std::ranges::adjacent_find(words, [](const std::string& first, const std::string& second) {
      return last_component(first) == "sea" && second == "run";
    });
    if (at == words.end()) continue;
    const auto dashes = std::find(at, words.end(), "--");
    const auto first = dashes != words.end() ? dashes + 1 : at + 2;
    if (first != words.end() && (dashes != words.end() || !first->starts_with('-')))
      found.push_back({{first, words.end()}, directory});
  }
  return found;
}

IdentifiedJob identify_in(const fs::path& directory, const Words& command) {
  const Fd here{sys::open(AT_FDCWD, ".", O_PATH | O_CLOEXEC)};
  std::error_code error;
  fs::current_path(directory, error);
  IdentifiedJob job = identify(command);
  job.remark =
      "This is for the script's `sea run` line alone, in " + printable(fs::current_path(error).native()) + ":\n ";
  for (const std::string& word : command) job.remark += ' ' + shell_word(word);
  sys::call(SYS_fchdir, here.get());
  return job;
}

// A `cd` may be in a function or a branch, so one that leads away from the command's files is not believed.
IdentifiedJob identify_run_line(const RunLine& line, const fs::path& start) {
  IdentifiedJob job = identify_in(line.directory.empty() ? start : line.directory, line.command);
  if (!job.missing.empty()) job = identify_in(start, line.command);
  job.missing.clear();  // the script may make it first, or change its PATH
  return job;
}

bool is_shell_script(std::string_view script, std::string_view path) {
  const auto names_shell = [](std::string_view word) { return word.ends_with("sh"); };
  return path.ends_with(".sh") || (script.starts_with("#!") &&
                                   std::ranges::any_of(predictor::words_of(predictor::take_line(script)), names_shell));
}

}  // namespace

Submission identify_submission(const Words& command) {
  Options options;
  const bool is_sbatch = last_component(command[0]) == "sbatch";
  const bool is_interpreted = is_interpreter(command[0]) && command.size() > 1;
  const size_t at = is_sbatch ? read_options(command, 1, options) : is_interpreted ? 1 : 0;
  const std::string path = at < command.size() ? command[at] : "";
  const std::optional<std::string> script = options.contains("wrap") ? options["wrap"] : read_script(path);
  if (is_sbatch && !script) return {{.missing = path.empty() ? "the script for sbatch" : path}};
  options.merge(directives_in(script.value_or("")));
  const bool is_batch = is_sbatch || !options.empty();
  if (!is_batch && !(script && is_shell_script(*script, path))) return {identify(command)};
  const auto arguments = std::span{command}.subspan(std::min(at + 1, command.size()));
  const std::string start = options.contains("chdir") ? options["chdir"] : ".";
  const std::string name = options.contains("job-name") ? options["job-name"]
                           : options.contains("wrap")   ? "wrap"
                                                        : std::string{last_component(path)};
  Submission found{is_interpreted || !is_batch ? identify(command)
                                               : identify_batch_script(*script, name, arguments, start)};
  if (script->find("sea run") != std::string::npos) {
    const std::vector<RunLine> lines =
        run_lines_in(with_arguments(predictor::normalised(*script), path, arguments), start);
    if (lines.size() == 1) found.otherwise = identify_run_line(lines[0], start);
    if (lines.size() > 1)
      found.job.remark = "The script has " + counted(lines.size(), "`sea run` line") +
                         ", which the history knows one by one. Ask about the command on each.";
  }
  if (!is_batch) return found;
  found.job.missing.clear();
  take_request(options, found.job.identity.task);
  if (found.otherwise) {
    take_request(options, found.otherwise->identity.task);
    std::swap(found.job, *found.otherwise);
  }
  return found;
}

Words arguments_of_submitted(const std::string& line) {
  Words words;
  for (const std::string_view word : predictor::words_of(line)) words.emplace_back(word);
  Options options;
  const size_t script = read_options(words, 1, options);
  if (options.contains("wrap") || script >= words.size()) return {};
  return {words.begin() + static_cast<ptrdiff_t>(script) + 1, words.end()};
}

}  // namespace sea::history
