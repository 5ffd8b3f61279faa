#include "history/job_identity.h"

#include <unistd.h>

#include <filesystem>

#include "history/script_files.h"
#include "launch/node.h"
#include "policies/predictor/script.h"
#include "run/resources/memory.h"
#include "support/path.h"

namespace sea::history {
namespace {

using predictor::fingerprint;

// What Slurm calls its copy of a batch script.
constexpr std::string_view kSpooledScript = "slurm_script";
// Each costs a round trip before the job starts. The rest of a longer list is taken to be alike.
constexpr size_t kMostArgumentsExamined = 16;

// What a workflow engine runs if it is given no file.
std::vector<std::string> default_scripts(std::string_view program) {
  if (program == "snakemake") return {"Snakefile", "workflow/Snakefile"};
  if (program == "make") return {"Makefile"};
  return {};
}

class CommandReader {
 public:
  explicit CommandReader(const std::vector<std::string>& command) : label{last_component(command[0])} {
    text = label + '\n';
    family = program = fingerprint(predictor::shape_of(label));
    const std::string program_path = found_in_path(command[0]);
    if (size_of_file(program_path) < 0) missing = command[0];
    if (!is_interpreter(label)) add_script(read_script(program_path, "#!"), program_path);
    for (const std::string& path : default_scripts(label)) add_script(read_script(path), path);
    bool script_follows = is_interpreter(label);
    for (size_t index = 1; index < command.size(); ++index) {
      const std::string& word = command[index];
      if (script_follows && (command[index - 1] == "-e" || is_inline_option(command[index - 1])) &&
          !read_script(word)) {
        // An interpreter says little about a job, so the first word of its script names the program too.
        const std::vector<std::string_view> words = predictor::words_of(word);
        if (!words.empty()) program = fingerprint(predictor::shape_of(last_component(words[0])), program);
        add_script(word, "");
        script_follows = false;
      } else {
        add_argument(word, script_follows && !word.starts_with('-'));
        script_follows = is_interpreter(word) || (script_follows && word.starts_with('-'));
      }
    }
    if (operands_ > kMostArgumentsExamined)
      input_bytes = input_bytes / static_cast<int64_t>(kMostArgumentsExamined) * static_cast<int64_t>(operands_);
  }

  std::string label;
  std::string missing;
  std::string text;
  uint64_t program = 0;
  uint64_t family = 0;
  int64_t input_bytes = 0;

 private:
  // As in "bash -c" and "bash -euc".
  static bool is_inline_option(std::string_view word) {
    return word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
  }

  bool add_script(const std::optional<std::string>& script, const std::filesystem::path& path) {
    if (!script) return false;
    const std::string plain = predictor::normalised(*script);
    text += plain + called_scripts(*script, ".", path.parent_path());
    family = fingerprint(plain, family);
    has_script_ = true;
    return true;
  }

  void add_argument(const std::string& word, bool is_script) {
    const size_t value = word.starts_with('-') ? std::min(word.find('='), word.size() - 1) + 1 : 0;
    const std::string operand = word.substr(value);
    const bool examined = !operand.empty() && ++operands_ <= kMostArgumentsExamined;
    const bool is_first = !has_script_;
    if (examined && (is_script || has_script_name(operand)) && add_script(read_script(operand), operand)) {
      if (!is_first) return;
      label.append(" ").append(last_component(operand));
      program = fingerprint(predictor::shape_of(last_component(operand)));
      return;
    }
    if (is_script && is_first && value == 0 && has_script_name(operand) && size_of_file(operand) < 0) missing = operand;
    if (examined) input_bytes += std::clamp<int64_t>(size_of_file(operand), 0, int64_t{1} << 40);
    text += predictor::argument_line(word);
    // A script's operands say which data it is for. A program's may also say what it is to do.
    if (!has_script_ || value > 0)
      family = fingerprint(predictor::shape_of(has_script_ ? word.substr(0, value) : word), family);
  }

  size_t operands_ = 0;
  bool has_script_ = false;
};

}  // namespace

IdentifiedJob identify_text(std::string text, std::string_view name) {
  const uint64_t program = fingerprint(predictor::shape_of(name));
  return {{{fingerprint(text), program, predictor::nearest_neighbours().sketch(text)}, program, label_of(name)},
          std::move(text)};
}

IdentifiedJob identify_batch_script(const std::string& script, std::string_view name,
                                    std::span<const std::string> arguments, const std::string& directory) {
  const std::string plain = predictor::normalised(script);
  std::string text = "sbatch\n" + plain + (directory.empty() ? "" : called_scripts(script, directory, directory));
  for (const std::string& word : arguments) text += predictor::argument_line(word);
  IdentifiedJob job = identify_text(std::move(text), name);
  job.identity.family = fingerprint(plain);
  return job;
}

IdentifiedJob identify(const std::vector<std::string>& command) {
  IdentifiedJob job;
  if (const auto script = last_component(command[0]) == kSpooledScript ? read_script(command[0]) : std::nullopt) {
    job = identify_batch_script(*script, variable("SLURM_JOB_NAME"), std::span{command}.subspan(1), ".");
  } else {
    CommandReader reader{command};
    job = identify_text(std::move(reader.text), reader.label);
    job.identity.task.program = reader.program;
    job.identity.task.input_bytes = reader.input_bytes;
    job.identity.family = reader.family;
    job.missing = reader.missing;
  }
  const run::Request request = run::slurm_request();
  job.identity.task.requested_memory = request.memory;
  job.identity.task.requested_cpus = request.cpus;
  return job;
}

}  // namespace sea::history
