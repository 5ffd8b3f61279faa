#include "history/job_identity.h"

#include <unistd.h>

#include <set>
#include <sstream>

#include "history/record.h"
#include "launch/node.h"
#include "policies/predictor/script.h"
#include "run/cluster/scheduler.h"
#include "run/resources/memory.h"
#include "support/fd.h"
#include "support/path.h"

namespace sea::history {
namespace {

using predictor::fingerprint;

constexpr size_t kLongestScript = 1 << 20;  // that is read
// Each costs a round trip before the job starts. The rest of a longer list is taken to be alike.
constexpr size_t kMostArgumentsExamined = 16;

bool is_interpreter(std::string_view path) {
  static const std::set<std::string_view> kNames{"sh",   "bash", "dash", "zsh",     "ksh",   "csh",  "tcsh",   "python",
                                                 "pypy", "perl", "ruby", "Rscript", "julia", "node", "octave", "lua"};
  const std::string_view name = last_component(path);
  return kNames.contains(name.substr(0, name.find_first_of("0123456789")));
}

bool has_script_name(std::string_view path) {
  static const std::set<std::string_view> kEndings{".sh", ".bash", ".csh", ".tcsh", ".py", ".R",   ".r",      ".m",
                                                   ".pl", ".rb",   ".jl",  ".js",   ".nf", ".smk", ".sbatch", ".slurm"};
  const std::string_view name = last_component(path);
  return kEndings.contains(after(name, std::min(name.rfind('.'), name.size()))) || name == "Snakefile" ||
         name == "Makefile";
}

int64_t size_of_file(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

// Nothing unless it is a regular file of text. A pipe or a device is the job's to read.
std::optional<std::string> read_script(const std::string& path, std::string_view required_start = {}) {
  const int64_t size = is_within(path, "/dev") && !is_within(path, "/dev/shm") ? -1 : size_of_file(path);
  const Fd file{size < 0 ? -1 : sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  if (!file) return {};
  std::string text;
  for (const size_t length : {required_start.size(), std::min<size_t>(size, kLongestScript)}) {
    text.resize(length);
    if (length > 0) text.resize(std::max(sys::call(SYS_pread64, file.get(), text.data(), length, 0), 0L));
    if (!text.starts_with(required_start)) return {};
  }
  return text.substr(0, 256).find('\0') == std::string::npos ? std::optional{text} : std::nullopt;
}

std::string found_in_path(const std::string& program) {
  std::istringstream directories{program.find('/') == std::string::npos ? variable("PATH") : ""};
  for (std::string directory; std::getline(directories, directory, ':');) {
    std::string path = (directory.empty() ? "." : directory).append("/").append(program);
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return program;
}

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
    if (!is_interpreter(label)) add_script(read_script(found_in_path(command[0]), "#!"));
    for (const std::string& path : default_scripts(label)) add_script(read_script(path));
    bool script_follows = is_interpreter(label);
    for (size_t index = 1; index < command.size(); ++index) {
      const std::string& word = command[index];
      if (script_follows && (command[index - 1] == "-e" || is_inline_option(command[index - 1])) &&
          !read_script(word)) {
        add_script(word);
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
  std::string subject;  // the script's first operand, which mostly says which data it is for
  std::string text;
  uint64_t program = 0;
  uint64_t family = 0;
  int64_t input_bytes = 0;

 private:
  // As in "bash -c" and "bash -euc".
  static bool is_inline_option(std::string_view word) {
    return word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
  }

  bool add_script(const std::optional<std::string>& script) {
    if (!script) return false;
    const std::string plain = predictor::normalised(*script);
    text += plain;
    family = fingerprint(plain, family);
    has_script_ = true;
    return true;
  }

  void add_argument(const std::string& word, bool is_script) {
    const size_t value = word.starts_with('-') ? std::min(word.find('='), word.size() - 1) + 1 : 0;
    const std::string operand = word.substr(value);
    const bool examined = !operand.empty() && ++operands_ <= kMostArgumentsExamined;
    const bool is_first = !has_script_;
    if (examined && (is_script || has_script_name(operand)) && add_script(read_script(operand))) {
      if (!is_first) return;
      label.append(" ").append(last_component(operand));
      program = fingerprint(predictor::shape_of(last_component(operand)));
      return;
    }
    // What follows an option may be a secret.
    has_option_ |= has_script_ && value > 0;
    if (has_script_ && !has_option_ && subject.empty()) subject = last_component(word);
    if (examined) input_bytes += std::clamp<int64_t>(size_of_file(operand), 0, int64_t{1} << 40);
    text += "= " + word + '\n';
    // A script's operands say which data it is for. A program's may also say what it is to do.
    if (!has_script_ || value > 0)
      family = fingerprint(predictor::shape_of(has_script_ ? word.substr(0, value) : word), family);
  }

  size_t operands_ = 0;
  bool has_script_ = false;
  bool has_option_ = false;
};

}  // namespace

JobIdentity JobIdentity::of(const std::vector<std::string>& command, const predictor::Model& model) {
  const CommandReader reader{command};
  const run::Request request = run::slurm_request();
  JobIdentity job{{fingerprint(reader.text), reader.program, model.sketch(reader.text), reader.input_bytes,
                   request.memory, request.cpus},
                  reader.family};
  const std::string batch_job = run::batch_job_name();
  job.label =
      label_for(reader.label, batch_job + (batch_job.empty() || reader.subject.empty() ? "" : " ") + reader.subject);
  return job;
}

}  // namespace sea::history
