#include "model/programs.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>

#include "launch/node.h"
#include "policies/predictor/script.h"
#include "support/error.h"
#include "support/files.h"
#include "support/log.h"

namespace sea::model {
namespace {

constexpr size_t kLongestText = 16 << 10;
// Between two reports of progress.
constexpr size_t kTextsAtOnce = 128;
constexpr int kToolRefused = 2;

struct Outcome {
  int status = 0;  // as waitpid gives it
  std::string output;

  [[nodiscard]] std::string ending() const {
    return WIFEXITED(status) ? "failed" : std::string{"was ended by a signal ("} + strsignal(WTERMSIG(status)) + ")";
  }
};

// Standard error stays the user's, for progress bars.
Outcome run_program(std::vector<std::string> words, std::string_view input, const char* cure) {
  const Fd in{memfd_create("input", MFD_CLOEXEC)};
  const Fd out{memfd_create("output", MFD_CLOEXEC)};
  int error = in && out ? -write_all(in.get(), input) : errno;
  lseek(in.get(), 0, SEEK_SET);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, in.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&streams, out.get(), STDOUT_FILENO);
  std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, the status is lost
  pid_t child = 0;
  if (error == 0) error = posix_spawnp(&child, arguments[0], &streams, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&streams);
  Outcome outcome;
  if (error == 0 && waitpid(child, &outcome.status, 0) < 0) error = errno;
  if (error == 0) error = -read_at(out.get(), 0, lseek(out.get(), 0, SEEK_END), outcome.output);
  if (error != 0) throw Refusal{IoError{error, "start", words[0]}.message() + "; " + cure};
  return outcome;
}

Path library_directory() { return Path{preload_library()}.parent_path(); }

}  // namespace

Path inference_program() { return library_directory() / "sea-model"; }

void need_inference_program() {
  if (!is_present(inference_program())) {
    throw Refusal{
        "this Sea was built without llama.cpp, so it cannot run a code model; install llama.cpp, and build Sea again "
        "with -DSEA_LLAMA_PREFIX=PREFIX, as docs/model.md describes"};
  }
}

std::string text_for_model(std::string_view script) {
  // A model gives no vector for a text without a token.
  const std::string plain = predictor::normalised(script).substr(0, kLongestText);
  const nlohmann::json text = plain.empty() ? "\n" : plain;
  return nlohmann::json::parse(text.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

std::vector<Vector> vectors_of(const Path& weights, size_t tokens, std::span<const std::string> texts) {
  need_inference_program();
  std::vector<Vector> vectors;
  while (vectors.size() < texts.size()) {
    const auto some = texts.subspan(vectors.size(), std::min(kTextsAtOnce, texts.size() - vectors.size()));
    if (texts.size() > kTextsAtOnce)
      log::progress("reading script " + with_commas(vectors.size() + 1) + " of " + with_commas(texts.size()));
    const Outcome outcome = run_program({inference_program(), weights, std::to_string(tokens)},
                                        nlohmann::json(some).dump(), "install Sea again");
    const size_t wanted = vectors.size() + some.size();
    try {
      for (const nlohmann::json& vector : nlohmann::json::parse(outcome.output)) vectors.push_back(vector);
    } catch (const nlohmann::json::exception&) {
      vectors.clear();
    }
    if (outcome.status != 0 || vectors.size() != wanted) {
      throw Refusal{"sea-model " + outcome.ending() + " on " + printable(weights.native()) +
                    "; check that llama.cpp is still installed, or fetch and train the model again"};
    }
  }
  return vectors;
}

void run_tool(const std::string& action, const std::string& source, const Path& target, std::string_view input) {
  need_inference_program();
  Outcome outcome =
      run_program({"python3", library_directory() / "model/main.py", action, source, target, inference_program()},
                  input, "put Python 3.10 or later on the PATH");
  if (outcome.status == 0) return;
  if (outcome.output.ends_with('\n')) outcome.output.pop_back();
  if (WIFEXITED(outcome.status) && WEXITSTATUS(outcome.status) == kToolRefused && !outcome.output.empty())
    throw Refusal{printable(outcome.output.substr(outcome.output.rfind('\n') + 1))};
  throw Refusal{"python3 " + outcome.ending() + "; check that it has the memory that it needs, and the packages in " +
                printable((library_directory() / "model/requirements.txt").native())};
}

}  // namespace sea::model
