// Starts a container engine from inside a run. view/container.h says what happens next.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "cli/commands.h"
#include "run/exit_status.h"
#include "run/job.h"
#include "run/node.h"
#include "support/error.h"
#include "support/log.h"
#include "uring_flusher/holders.h"
#include "view/container.h"
#include "view/visitors.h"

namespace sea::cli {
namespace {

// The engine reads every script here, inside the container, just before it starts the command.
constexpr const char* kScriptInContainer = "/.singularity.d/env/99-zz-sea.sh";

std::string in_single_quotes(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

// With musl or an old glibc the library would stop every program, so it is tried first.
std::string entry_script(const view::Table& table) {
  const std::string library = in_single_quotes(table[table.settings().portable_library]);
  const std::string shell = "LD_PRELOAD=" + library + " /bin/sh -c 'echo ran' 2>&1";
  // A static shell would run in any image.
  return "if test \"$(" + shell + ")\" = ran && test \"$(LD_TRACE_LOADED_OBJECTS=1 " + shell + ")\" != ran; then\n" +
         "  export LD_PRELOAD=\"${LD_PRELOAD:+$LD_PRELOAD:}\"" + library + " " + view::kRunVariable + "=" +
         in_single_quotes(table.directory()) + " " + view::kEngineVariable + "=" + std::to_string(getpid()) +
         "\nelse\n  echo 'sea: warning: the library cannot load in this image, which needs /bin/sh and glibc 2.28 or "
         "later, so the container works straight on the base' >&2\nfi\n";
}

bool starts_container(const Words& command) {
  const auto verb =
      std::find_if(command.begin() + 1, command.end(), [](const std::string& word) { return !word.starts_with('-'); });
  return verb != command.end() && (*verb == "exec" || *verb == "run" || *verb == "shell") &&
         std::none_of(verb, command.end(), [](const std::string& word) { return word.starts_with("instance://"); });
}

// Each at its own path. Adds nothing if the engine's lists, which have no escapes, could not name them.
void add_binds(const view::Table& table, const std::string& prefix) {
  const view::Settings& settings = table.settings();
  const std::string script = std::string{table.directory()} + "/container-" + std::to_string(getpid()) + ".sh";
  Words paths = mover::tier_directories(table);
  paths.emplace(paths.begin(), table[settings.portable_library]);
  for (size_t base = 0; base < settings.base_count; ++base) paths.emplace_back(table[settings.bases[base].path]);
  std::string list = script + ':' + kScriptInContainer + ":ro";
  for (const std::string& path : paths) {
    if (path.find_first_of(&path == &paths[0] ? ",: $" : ",:") != std::string::npos)
      return log::warn("a container cannot be given " + printable(path) +
                       ", which has a separator in its path, so it works straight on the base");
    list += ',' + path;
  }
  if (!(std::ofstream{script} << entry_script(table) << std::flush)) return;
  // Apptainer reads Singularity's variable only if its own is not set.
  std::string given = run::variable((prefix + "_BIND").c_str());
  if (given.empty()) given = run::variable("SINGULARITY_BIND");
  const std::string name =
      getenv((prefix + "_BIND").c_str()) == nullptr && !given.empty() ? "SINGULARITY_BIND" : prefix + "_BIND";
  setenv(name.c_str(), (given + (given.empty() ? "" : ",") + list).c_str(), 1);
}

int start_engine(Words command) {
  view::Table table;
  if (const std::string directory = run::enclosing_run(); !directory.empty() && table.attach(directory) == 0) {
    if (const int error = view::step_aside(table, last_component(command[0])))
      throw Refusal{"the job's files cannot be flushed for the container (" + std::generic_category().message(-error) +
                    "); see the messages above"};
    std::error_code ignored;
    const bool is_apptainer = std::filesystem::weakly_canonical(command[0], ignored).filename() == "apptainer";
    if (starts_container(command) && table.state().phase == view::Phase::caching)
      add_binds(table, is_apptainer ? "APPTAINER" : "SINGULARITY");
  }
  log::error(IoError{run::execute_outside_run(command), "start", command[0]}.message());
  return run::kCannotExecute;
}

}  // namespace

void add_contain(Command& sea) {
  Command& command = sea.subcommand("contain", "");
  const Words& engine = command.job();
  command.starts_job();
  command.does([&] { return engine.empty() ? run::kUsage : start_engine(engine); });
}

}  // namespace sea::cli
