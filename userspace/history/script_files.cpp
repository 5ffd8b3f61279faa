#include "history/script_files.h"

#include <unistd.h>

#include <deque>
#include <filesystem>
#include <set>
#include <sstream>

#include "launch/node.h"
#include "policies/predictor/script.h"
#include "support/fd.h"
#include "support/path.h"

namespace sea::history {
namespace {

constexpr size_t kLongestScript = 1 << 20;  // that is read
constexpr size_t kMostCalledScripts = 8;    // that are looked for

// What is left of `"$(dirname "$0")/step.sh"` or `${HERE}/step.sh` is a path from the script's own directory.
std::vector<std::string> script_names_in(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return std::string_view{"\"'`;|&<>()[]=,"}.find(c) != std::string_view::npos; }, ' ');
  std::vector<std::string> names;
  for (std::string_view word : predictor::words_of(text)) {
    if (const size_t variable = word.rfind('$'); variable != std::string_view::npos)
      word = after(word, std::min(word.find('/', variable), word.size() - 1) + 1);
    if (has_script_name(word) || word.starts_with("./")) names.emplace_back(word);
  }
  return names;
}

}  // namespace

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

std::optional<std::string> read_script(const std::string& path, std::string_view required_start) {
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

std::string called_scripts(const std::string& script, const std::string& start_directory,
                           const std::string& own_directory) {
  namespace fs = std::filesystem;
  std::string text;
  std::set<std::string> tried;
  std::set<std::string> found{predictor::normalised(script)};
  for (std::deque<std::pair<std::string, fs::path>> callers{{*found.begin(), own_directory}}; !callers.empty();
       callers.pop_front()) {
    for (const std::string& name : script_names_in(callers.front().first)) {
      if (tried.size() == kMostCalledScripts || !tried.insert(name).second) continue;
      const fs::path beside = callers.front().second / fs::path{name}.relative_path();
      for (const fs::path& path : {start_directory / fs::path{name}, beside}) {
        const std::optional<std::string> called = read_script(path, has_script_name(name) ? "" : "#!");
        if (!called) continue;
        if (const auto [plain, is_new] = found.insert(predictor::normalised(*called)); is_new) {
          text += *plain;
          callers.emplace_back(*plain, path.parent_path());
        }
        break;
      }
    }
  }
  return text;
}

}  // namespace sea::history
