#include <algorithm>
#include <filesystem>

#include "cli/commands.h"
#include "cli/status.h"
#include "launch/exit_status.h"
#include "run/job.h"
#include "run/tiers/run_directory.h"
#include "support/error.h"
#include "support/log.h"
#include "view/clients.h"
#include "view/peers.h"
#include "view/resolve/location.h"

namespace sea::cli {
namespace {

// Returns minus the error, or nothing if there is no such file.
std::optional<int> flush_at(view::Location& at, const std::string& path) {
  view::Table& table = at.table;
  if (at.is_remote()) return view::flush_peers(table, false);
  if (const int error = at.node.kind == view::Kind::directory ? view::flush_peers(table, false) : 0) return error;
  const bool tombstone =
      table.read([&] { return table.alive(at.node.entry) && table[at.node.entry.ref].state.is_tombstone(); });
  if (at.node.kind == view::Kind::none && !tombstone) return {};
  const Action action = table.read([&] { return view::action_of(table, at.node.entry.ref); });
  if (at.node.kind == view::Kind::file && stays_local(action))
    log::warn(printable(path) + (action == Action::scratch ? " is scratch" : " is left in its tier") +
              " by the policy, and so is not flushed");
  return view::ask(table, view::RequestType::flush, at.node.entry);
}

// Location::holds_a_base knows only of paths that end in a name, and not of "." or "..".
bool is_above_a_base(const view::Table& table, const std::string& path) {
  std::error_code error;
  const std::string directory = std::filesystem::canonical(path, error);
  const view::Settings& settings = table.settings();
  return !error && std::any_of(settings.bases.begin(), settings.bases.begin() + settings.base_count,
                               [&](const view::Base& base) { return is_within(table[base.path], directory); });
}

int flush_path(view::Table& table, const std::string& path) {
  const bool above_a_base = is_above_a_base(table, path);
  bool concerns_a_base = above_a_base;
  // A link and what it leads to.
  for (const view::Follow follow : {view::Follow::no, view::Follow::yes}) {
    bool managed = false;
    bool is_link = false;
    bool exists = true;
    const long result =
        view::with_location(table, {AT_FDCWD, path.c_str()}, follow, [&](view::Location& at) -> view::Result {
          managed = at.managed;
          is_link = !managed || at.node.kind == view::Kind::symlink;
          concerns_a_base |= managed;
          if (!managed && above_a_base) return view::ask(table, view::RequestType::flush);
          struct stat status {};
          const std::optional<int> error = managed ? flush_at(at, path) : std::nullopt;
          exists = managed ? error.has_value() : sys::stat(at.for_kernel().dir, at.for_kernel().path, status) == 0;
          return exists ? error.value_or(0) : -ENOENT;
        });
    if (!exists && follow == view::Follow::yes) break;  // a dangling link
    if (result != 0) log::error(IoError{static_cast<int>(-result), "flush", path}.message());
    if (result != 0) return managed && exists ? kNotAllSaved : kUsage;
    if (!is_link) break;
  }
  if (!concerns_a_base) log::warn(printable(path) + " is not managed by this run, so Sea has nothing to flush there");
  return 0;
}

int flush_run(view::Table& table, const Words& paths) {
  int status = 0;
  for (const std::string& path : paths) status = std::max(status, flush_path(table, path));
  int error = paths.empty() ? view::ask(table, view::RequestType::flush) : 0;
  if (error == 0 && paths.empty()) error = view::flush_peers(table, false);
  if (error == 0) return status;
  log::error("the job's files are not all on the base: " + std::generic_category().message(-error) +
             "; `sea status` says which failed last");
  return kNotAllSaved;
}

int flush_enclosing_run(const Words& paths) {
  view::Table table;
  if (const std::string directory = run::enclosing_run(); !directory.empty() && table.attach(directory) == 0)
    return flush_run(table, paths);
  // A script with a barrier in it should work as well without Sea.
  log::info("not inside `sea run`, so there is nothing to flush");
  return 0;
}

int flush_named_runs(const std::string& name, const Words& paths) {
  int status = 0;
  for (const auto& [report, state] : find_runs(name, {})) {
    view::Table table;
    if (state == "dead") {
      log::error("run " + report.id() + " has died; to save its files: " + run::recover_command(report.directory));
      status = kNotAllSaved;
    } else if (const int error = table.attach(report.directory); error == 0) {
      status = std::max(status, flush_run(table, paths));
      table.detach();
    } else if (run::is_private_directory(report.directory)) {  // or else it has just ended, with all on the base
      log::error(IoError{-error, "reach run", report.id()}.message() + "; use the Sea that started it");
      status = kNotAllSaved;
    }
  }
  return status;
}

}  // namespace

void add_flush(Command& sea) {
  Command& command = sea.subcommand("flush", "Wait until a run's files are safe on the base: sea flush [PATH...]");
  const std::string& name =
      command.value("--run", "RUN", "A run on this node, as for `sea status` (default: the one around this command)");
  const Words& paths = command.operands("[PATH...]");
  command.does([&] { return name.empty() ? flush_enclosing_run(paths) : flush_named_runs(name, paths); });
}

}  // namespace sea::cli
