#include "run/tiers/left_files.h"

#include <unistd.h>

#include <set>
#include <tuple>

#include "run/tiers/retained_files.h"
#include "support/log.h"

#include "view/operations/create.h"
#include "view/operations/names.h"

namespace sea::run {
namespace {

namespace fs = std::filesystem;

// In the run's first directory: the tier, inode, base and path of each file that it adopted.
constexpr std::string_view kAdoptedName = "/adopted";

struct LeftFile {
  size_t tier;
  uint64_t inode;
  std::string base;
  std::string path;
  bool operator<(const LeftFile& other) const {
    return std::tie(tier, base, path, inode) < std::tie(other.tier, other.base, other.path, other.inode);
  }
};

std::string adopted_list(const view::Table& table) { return std::string{table.directory()}.append(kAdoptedName); }

std::string tier_path(const view::Table& table, size_t tier) {
  return fs::path{table[table.settings().tiers[tier].path]}.parent_path();
}

std::string listed(const std::vector<std::string>& paths) {
  constexpr size_t kMostNamed = 50;
  std::string lines;
  for (size_t at = 0; at < std::min(paths.size(), kMostNamed); ++at) lines += "\n  " + printable(paths[at]);
  if (paths.size() > kMostNamed) lines += "\n  and " + counted(paths.size() - kMostNamed, "other");
  return lines;
}

bool adopt(view::Table& table, const LeftFile& file, const std::string& place) {
  struct stat status {};
  if (lstat(place.c_str(), &status) != 0 || !(S_ISREG(status.st_mode) || S_ISLNK(status.st_mode))) return false;
  fs::path path = file.base;
  for (const fs::path& name : fs::path{file.path}.parent_path()) {
    path /= name;
    view::with_location(table, {AT_FDCWD, path.c_str()}, view::Follow::never,
                        [](view::Location& at) { return at.managed ? view::make_directory(at, 0777) : 0; });
  }
  path /= fs::path{file.path}.filename();
  const view::NewLocal wanted{.kind = view::kind_of(status.st_mode), .existing_tier = static_cast<uint8_t>(file.tier)};
  const auto link = [&](const char* local) {
    return sys::call(SYS_linkat, AT_FDCWD, place.c_str(), AT_FDCWD, local, 0);
  };
  return view::with_location(table, {AT_FDCWD, path.c_str()}, view::Follow::never,
                             [&](view::Location& at) -> view::Result {
                               const view::Result error = at.managed ? view::check_new_name(at, false) : -EXDEV;
                               return error != 0 ? error : view::create_local(at, wanted, link);
                             }) == 0;
}

std::set<LeftFile> adopted_files(const view::Table& table) {
  std::set<LeftFile> files;
  const std::vector<std::string> fields = read_fields(adopted_list(table));
  for (size_t at = 0; at + 3 < fields.size(); at += 4) {
    files.insert({std::strtoull(fields[at].c_str(), nullptr, 10), std::strtoull(fields[at + 1].c_str(), nullptr, 10),
                  fields[at + 2], fields[at + 3]});
  }
  return files;
}

// Each with its path in the run's own directory.
std::map<LeftFile, std::string> files_to_leave(view::Table& table) {
  std::map<LeftFile, std::string> files;
  if (table.settings().rules.size == 0) return files;
  std::vector<std::pair<LeftFile, std::string>> found;
  {
    view::Transaction tx{table};
    view::walk(tx, {}, [&](view::Ref<view::Entry> entry) {
      const view::Ref<view::Local> ref = table[entry].local;
      if (!ref || view::action_of(table, entry) != Action::leave) return;
      PathText path;
      view::path_of(table, entry, {}, view::From::base, path);
      const std::string file = view::path_in_tier(table, table.handle(ref), table[ref].tier, table[ref].kind).c_str();
      const std::string base{table[table.settings().bases[view::base_of(table, entry)].path]};
      found.push_back({{table[ref].tier, 0, base, path.c_str()}, file});
    });
  }
  for (auto& [left, file] : found) {
    if ((left.inode = inode_of(file)) != 0) files[left] = file;
  }
  return files;
}

// Beside the run's directory, and named after it, for files whose place among the retained files is taken.
IoError put_aside(const view::Table& table, const LeftFile& left, const std::string& file, std::string& place) {
  const fs::path run{table[table.settings().tiers[left.tier].path]};
  const fs::path path = fs::path{run.filename().string().substr(1) + "-left"} / left.path;
  place = run.parent_path() / path;
  return link_below(run.parent_path(), path, file);
}

}  // namespace

void adopt_left_files(view::Table& table) {
  const view::Settings& settings = table.settings();
  std::set<std::string_view> bases;
  for (size_t base = 0; base < settings.base_count; ++base) bases.insert(table[settings.bases[base].path]);
  std::vector<std::string> fields;
  std::vector<std::string> hidden;
  for (size_t tier = 0; tier < settings.tier_count; ++tier) {
    const RetainedFiles retained{tier_path(table, tier)};
    for (const auto& [path, base] : retained.index()) {
      if (!bases.contains(base)) continue;
      const LeftFile file{tier, inode_of(retained.place_of(path)), base, path};
      if (adopt(table, file, retained.place_of(path))) {
        fields.insert(fields.end(), {std::to_string(tier), std::to_string(file.inode), base, path});
      } else {
        hidden.push_back(retained.place_of(path));
      }
    }
  }
  if (!hidden.empty()) {
    log::warn(
        "the job will not see " + counted(hidden.size(), "file") +
        " that an earlier run left, since the base has that name now or refuses it; move or remove:" + listed(hidden));
  }
  if (fields.empty()) return;
  if (const IoError error = write_fields(adopted_list(table), fields))
    throw Refusal{error.message() + "; free some room there"};
}

bool retain_left_files(view::Table& table, bool tidy) {
  const std::map<LeftFile, std::string> files = files_to_leave(table);
  const std::set<LeftFile> adopted = adopted_files(table);
  if (files.empty() && adopted.empty()) return true;
  std::vector<std::string> places;
  std::string roots;
  bool all_placed = true;
  for (size_t tier = 0; tier < table.settings().tier_count; ++tier) {
    RetainedFiles retained{tier_path(table, tier)};
    for (const LeftFile& old : adopted) {
      if (tidy && old.tier == tier && !files.contains(old)) retained.remove(old.path, old.inode);
    }
    const size_t placed_before = places.size();
    for (const auto& [left, file] : files) {
      if (left.tier != tier) continue;
      std::string place = retained.place_of(left.path);
      // Whatever has become of an adopted file's place since is another run's doing, or the user's.
      IoError error = adopted.contains(left) ? IoError{} : retained.put(file, left.base, left.path);
      if (error) error = put_aside(table, left, file, place);
      if (error) log::error(error.message() + "; " + printable(left.path) + " is only in " + printable(file));
      all_placed &= !error;
      if (!error && inode_of(place) != 0) places.push_back(place);
    }
    if (places.size() > placed_before) roots += (roots.empty() ? "" : ", ") + printable(retained.place_of(""));
    if (const IoError error = retained.write_index())
      log::warn(error.message() + "; the next run will not see new files there");
  }
  if (!places.empty()) {
    log::warn("not saved on the base, and left only on this node, in " + roots + ": " + counted(places.size(), "file") +
              listed(places) +
              "\nTo save them, copy them, or cover them with .sea_flushlist or a `flush` rule and run again here.");
  }
  return all_placed;
}

}  // namespace sea::run
