// Starts a container engine from inside a run. view/resolve/container.h says what happens next.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "cli/commands.h"
#include "cli/engine_command.h"
#include "launch/exit_status.h"
#include "launch/node.h"
#include "run/job.h"
#include "support/error.h"
#include "support/log.h"
#include "table/tier_directories.h"
#include "view/pass_through.h"
#include "view/resolve/container.h"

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
  std::string hidden = "false";
  for (const std::string& tier : view::tier_directories(table)) hidden += " || test ! -d " + in_single_quotes(tier);
  // A static shell would run in any image.
  return "if " + hidden +
         "; then\n  echo 'sea: warning: a container works straight on the base, since it has a /dev of its own; "
         "name only a --tier outside /dev' >&2\nelif test \"$(" +
         shell + ")\" = ran && test \"$(LD_TRACE_LOADED_OBJECTS=1 " + shell + ")\" != ran; then\n" +
         "  export LD_PRELOAD=\"${LD_PRELOAD:+$LD_PRELOAD:}\"" + library + " " + view::kRunVariable + "=" +
         in_single_quotes(table.directory()) + " " + view::kEngineVariable + "=" + std::to_string(getpid()) +
         "\nelse\n  echo 'sea: warning: the library cannot load in this image, which needs /bin/sh and glibc 2.28 or "
         "later, so the container works straight on the base' >&2\nfi\n";
}

// Each at its own path. Returns why there are none, or nothing.
std::string add_binds(const view::Table& table, const EngineCommand& engine, const std::string& prefix) {
  // With these a bind would fail, or the view could not work.
  for (const char* option : {"writable", "pid", "containall", "compat", "fakeroot", "sharens"}) {
    if (const std::string setting = engine.setting_of(option); !setting.empty()) return "it has " + printable(setting);
  }
  const Words covered = engine.covered_paths();
  const view::Settings& settings = table.settings();
  const std::string script = std::string{table.directory()} + "/container-" + std::to_string(getpid()) + ".sh";
  const std::string library{table[settings.portable_library]};
  Words paths = view::tier_directories(table);
  paths.push_back(library);
  if (settings.loader.size != 0) paths.emplace_back(table[settings.loader]);
  for (size_t base = 0; base < settings.base_count; ++base) paths.emplace_back(table[settings.bases[base].path]);
  std::string list = script + ':' + kScriptInContainer + ":ro";
  for (const std::string& path : paths) {
    if (path.find_first_of(path == library ? ",: $" : ",:") != std::string::npos)
      return "the engine cannot be given the path " + printable(path);
    // Below a bind of the user's, ours would leave its mount point behind.
    if (std::ranges::any_of(covered, [&](const std::string& shown) { return is_within(path, shown); }))
      return "one of its binds hides " + printable(path) + "; bind it elsewhere, or name another --tier";
    // The engine either brings in all of /dev, or refuses a bind there.
    if (!is_within(path, "/dev")) list += ',' + path;
  }
  if (!(std::ofstream{script} << entry_script(table) << std::flush)) return "the first tier is full";
  // Apptainer reads Singularity's variable only if its own is not set.
  std::string name = prefix + "_BIND";
  if (getenv(name.c_str()) == nullptr && getenv("SINGULARITY_BIND") != nullptr) name = "SINGULARITY_BIND";
  const std::string given = variable(name.c_str());
  setenv(name.c_str(), (given + (given.empty() ? "" : ",") + list).c_str(), 1);
  return {};
}

int start_engine(Words command) {
  view::Table table;
  if (const std::string directory = run::enclosing_run(); !directory.empty() && table.attach(directory) == 0) {
    if (const int error = view::begin_pass_through(table, last_component(command[0])))
      throw Refusal{"the job's files cannot be flushed for the container (" + std::generic_category().message(-error) +
                    "); see the messages above"};
    std::error_code ignored;
    const bool is_apptainer = std::filesystem::weakly_canonical(command[0], ignored).filename() == "apptainer";
    const auto engine = table.state().phase == view::Phase::caching ? EngineCommand::parse(command) : std::nullopt;
    const std::string objection = engine ? add_binds(table, *engine, is_apptainer ? "APPTAINER" : "SINGULARITY") : "";
    if (!objection.empty()) log::warn("a container works straight on the base, since " + objection);
  }
  log::error(IoError{run::execute_outside_run(command), "start", command[0]}.message());
  return kCannotExecute;
}

}  // namespace

void add_contain(Command& sea) {
  Command& command = sea.subcommand("contain", "");
  const Words& engine = command.job();
  command.starts_job();
  command.does([&] { return engine.empty() ? kUsage : start_engine(engine); });
}

}  // namespace sea::cli
