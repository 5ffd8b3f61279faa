// Starts a container engine from inside a run. view/resolve/container.h says what happens next.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "cli/base_binds.h"
#include "cli/commands.h"
#include "intercept/programs/program.h"
#include "launch/exit_status.h"
#include "launch/node.h"
#include "run/job.h"
#include "support/container_paths.h"
#include "support/error.h"
#include "support/log.h"
#include "table/tier_directories.h"
#include "view/pass_through.h"
#include "view/resolve/container.h"

namespace sea::cli {
namespace {

using std::string_literals::operator""s;

// The engine reads every script here, inside the container, just before it starts the command.
constexpr const char* kScriptInContainer = "/.singularity.d/env/99-zz-sea.sh";

// The engine reads these files instead if the image has no such directory, and the bind of Sea's script makes one.
std::string script_for_bare_image(const std::string& engine) {
  return "if test \"$(echo /.singularity.d/env/*)\" = "s + kScriptInContainer +
         "; then\n  if test -f /environment; then source /environment; fi\n  source /.inject-" + engine +
         "-env.sh\nfi\n";
}

std::string in_single_quotes(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

// With musl or an old glibc the library would stop every program, so it is tried first. A static shell would run in any
// image. The engine's own script ends by calling exec, and so the loader can start a first program of any kind.
std::string entry_script(const view::Table& table) {
  const std::string library{kContainerLibrary};
  const std::string shell = "LD_PRELOAD=" + library + " /bin/sh -c 'echo ran' 2>&1";
  const std::string variables = "export "s + view::kRunVariable + "=" +
                                in_single_quotes(std::string{kContainerPrefix}.append(table.directory())) + " " +
                                view::kEngineVariable + "=" + std::to_string(getpid()) + "\n";
  const std::string preload = "if test -x /bin/sh && test \"$(" + shell +
                              ")\" = ran && test \"$(LD_TRACE_LOADED_OBJECTS=1 " + shell +
                              ")\" != ran; then\n  export LD_PRELOAD=\"${LD_PRELOAD:+$LD_PRELOAD:}\"" + library + "\n";
  // Before 3.6 Singularity ran the image's own shell here, which may refuse a function of that name.
  const std::string to_loader =
      "if test -n \"${__exported_env__:-}\"; then eval 'exec() { command exec "s.append(kContainerLoader) +
      " \"$@\"; }'; fi\n";
  if (view::may_trap(table)) return preload + "fi\n" + variables + to_loader;
  return preload + variables +
         "else\n  echo 'sea: warning: the library cannot load in this image, which needs /bin/sh and glibc 2.28 or "
         "later, so the container works straight on the base' >&2\nfi\n";
}

// Returns why there are none, or nothing.
std::string add_binds(const view::Table& table, const EngineCommand& engine, bool is_apptainer) {
  // With these a bind would fail, or the view could not work.
  for (const char* option : {"writable", "fakeroot", "sharens"}) {
    if (const std::string setting = engine.setting_of(option); !setting.empty()) return "it has " + printable(setting);
  }
  const view::Settings& settings = table.settings();
  const std::string script = std::string{table.directory()} + "/container-" + std::to_string(getpid()) + ".sh";
  std::vector<EngineCommand::Bind> binds{
      {script, kScriptInContainer, true},
      {std::string{table[settings.portable_library]}, std::string{kContainerLibrary}, true}};
  if (settings.loader.size != 0)
    binds.push_back({std::string{table[settings.loader]}, std::string{kContainerLoader}, true});
  for (const std::string& tier : view::tier_directories(table)) {
    binds.push_back({tier, std::string{kContainerPrefix} + tier});
    binds.push_back({tier, std::string{kReadOnlyPrefix} + tier, true});
  }
  const std::vector<EngineCommand::Bind> given = engine.binds();
  for (size_t index = 0; index < settings.base_count; ++index) {
    const std::string base{table[settings.bases[index].path]};
    for (const EngineCommand::Bind& users : given) {
      if (users.shown != users.source && is_within(base, users.shown))
        return "one of its binds hides " + printable(base) + "; bind it elsewhere";
    }
    std::ranges::move(binds_for_base(base, engine), std::back_inserter(binds));
  }
  std::string list;
  for (const auto& [source, shown, read_only] : binds) {
    if (source.find_first_of(",:") != std::string::npos)
      return "the engine cannot be given the path " + printable(source);
    list.append(source).append(":").append(shown).append(read_only ? ":ro," : ":rw,");
  }
  if (!(std::ofstream{script} << script_for_bare_image(is_apptainer ? "apptainer" : "singularity")
                              << entry_script(table) << std::flush))
    return "the first tier is full";
  // Apptainer reads Singularity's variable only if its own is not set. The user's binds come later, and so lie on top.
  std::string name = is_apptainer ? "APPTAINER_BIND" : "SINGULARITY_BIND";
  if (getenv(name.c_str()) == nullptr && getenv("SINGULARITY_BIND") != nullptr) name = "SINGULARITY_BIND";
  list += variable(name.c_str());
  if (list.ends_with(',')) list.pop_back();
  setenv(name.c_str(), list.c_str(), 1);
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
    const bool may_enter =
        table.state().phase == view::Phase::caching && !view::is_named_unintercepted(table, last_component(command[0]));
    const auto engine = may_enter ? EngineCommand::parse(command) : std::nullopt;
    const std::string objection = engine ? add_binds(table, *engine, is_apptainer) : "";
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
