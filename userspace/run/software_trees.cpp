#include "run/software_trees.h"

#include <filesystem>
#include <sstream>

#include "launch/node.h"
#include "run/tiers/run_directory.h"
#include "support/files.h"
#include "support/log.h"
#include "support/open_files.h"
#include "support/processes.h"
#include "support/text.h"
#include "table/areas.h"
#include "view/software.h"

namespace sea::run {
namespace {

namespace fs = std::filesystem;
using mover::StartupStep;

bool is_on_network(const std::string& path) {
  const std::optional<FileSystem> found = file_system_at(path);
  return found && found->medium == Medium::network;
}

std::vector<std::string> pieces_of(const std::string& text, char separator) {
  std::vector<std::string> pieces;
  std::istringstream stream{text};
  for (std::string piece; std::getline(stream, piece, separator);) {
    if (!piece.empty()) pieces.push_back(piece);
  }
  return pieces;
}

bool is_in_view(const view::Table& table, const std::string& path) {
  return std::ranges::any_of(view::roots_of(table),
                             [&](const view::Base& root) { return is_within(path, table[root.path]); });
}

// The files that the kernel and the dynamic loader have mapped.
std::set<std::string> loaded_by(pid_t process) {
  std::set<std::string> paths;
  for (const std::string& line : pieces_of(read_file(proc_path(process, "/maps")).value_or(""), '\n')) {
    if (const size_t start = line.find('/'); start != std::string::npos) paths.insert(line.substr(start));
  }
  return paths;
}

}  // namespace

// Blocks.
std::vector<SoftwareTrees::Place> SoftwareTrees::places_of(pid_t process, const std::string& program) {
  const fs::path working_directory = read_link(proc_path(process, "/cwd"));
  std::vector<Place> places;
  // A virtual environment's interpreter is a link to that of another installation, and both count.
  for (const fs::path& each : {working_directory / program, fs::path{read_link(proc_path(process, "/exe"))}}) {
    const fs::path prefix = each.parent_path().parent_path();
    if (each.parent_path().filename() != "bin" || !is_on_network(prefix)) continue;
    std::error_code ignored;
    const bool is_environment =
        fs::exists(prefix / "conda-meta", ignored) || fs::exists(prefix / "pyvenv.cfg", ignored);
    if (is_environment) places.push_back({prefix, true});
    // Any other prefix may be a home directory, with data beside its software.
    for (const char* part : {"lib", "lib64", "libexec", "share"}) {
      if (!is_environment) places.push_back({prefix / part, true});
    }
  }
  const std::vector<std::string> environment = pieces_of(read_file(proc_path(process, "/environ")).value_or(""), '\0');
  for (std::string_view name : view::kSoftwareVariables) {
    const bool is_installation = name.ends_with('*');
    const std::string start = std::string{name.substr(0, name.find('*'))} + '=';
    const auto found =
        std::ranges::find_if(environment, [&](const std::string& each) { return each.starts_with(start); });
    if (found == environment.end()) continue;
    for (const std::string& item : pieces_of(found->substr(start.size()), ':')) {
      if (item != ".") places.push_back({working_directory / item, is_installation});
    }
  }
  return places;
}

// The view knows a path by one root alone, and knows nothing of a mount or a tier below a tree.
bool SoftwareTrees::may_be_tree(const std::string& path) const {
  std::vector<std::string> taken = mover::base_directories(table_);
  std::ranges::move(view::tier_directories(table_), std::back_inserter(taken));
  taken.push_back(variable("HOME"));
  for (const Mount& mount : mounts()) {
    if (mount.path != path) taken.push_back(mount.path);
  }
  return std::ranges::none_of(taken, [&](const std::string& other) { return is_within(other, path); });
}

Task<> SoftwareTrees::add(Place place, bool is_in_use) {
  if (!seen_.insert(place.path + (is_in_use ? "/" : "")).second) co_return {};
  std::string path;
  view::Base root{};
  co_await mover_.loop().call_locally("find software", [&] {
    std::error_code error;
    if (is_on_network(place.path) && fs::is_directory(place.path, error)) path = fs::canonical(place.path, error);
    if (path.empty() || is_in_view(table_, path)) return 0;
    root = describe_root(path, file_system_at(path).value_or(FileSystem{}));
    root.may_hold_data = !place.is_installation;
    // The view has not seen the job open these.
    for (const auto& [file, holders] : find_holders({path}, false)) {
      if (std::ranges::any_of(holders, &Holder::writes)) table_.header().changed_inodes.add(file.second);
    }
    return 0;
  });
  if (path.empty()) co_return {};
  if (!is_in_view(table_, path) && may_be_tree(path) && add_software_tree(table_, path, root))
    log::debug("speeding up the reading of " + printable(path));
  const auto trees = view::roots_of(table_).subspan(table_.settings().base_count);
  const bool is_tree = std::ranges::any_of(trees, [&](const view::Base& tree) { return table_[tree.path] == path; });
  if (is_in_use && (is_tree || (place.is_installation && is_in_view(table_, path))))
    mover_.prefetcher().startup().note({place.is_installation ? StartupStep::tree : StartupStep::search_path, path});
  co_return {};
}

Task<> SoftwareTrees::look_at(pid_t process, std::string program, std::shared_ptr<bool> is_done) {
  std::vector<Place> places;
  std::set<std::string> loaded;
  co_await mover_.loop().call_locally(
      "find software", [&] { return loaded = loaded_by(process), places = places_of(process, program), 0; });
  for (const Place& place : places) co_await add(place, true);
  for (const std::string& path : loaded) {
    if (is_in_view(table_, path)) mover_.prefetcher().startup().note({StartupStep::loaded, path});
  }
  *is_done = true;
  co_return {};
}

Task<mover::Failure> SoftwareTrees::survey(pid_t process, std::string program) {
  constexpr Nanoseconds kLongestWait = 500 * kMillisecond;
  const auto is_done = std::make_shared<bool>(false);
  mover_.loop().spawn(look_at(process, std::move(program), is_done));
  const Nanoseconds started = sys::now();
  while (!*is_done && sys::now() < started + kLongestWait)
    co_await mover_.loop().sleep(std::max((sys::now() - started) / 4, kMillisecond / 10));
  co_return mover::Failure{};
}

Task<> SoftwareTrees::replay(mover::Startup earlier) {
  for (const StartupStep& step : earlier) {
    const Place place{step.path, step.kind == StartupStep::tree};
    if (place.is_installation || step.kind == StartupStep::search_path) co_await add(place, false);
  }
  co_await mover_.prefetcher().startup().replay(std::move(earlier));
  co_return {};
}

}  // namespace sea::run
