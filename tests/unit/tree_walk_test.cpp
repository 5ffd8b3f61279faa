#include "policies/schedule/tree_walk.h"

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <string>

#include "catch.h"

namespace sea::schedule {
namespace {

using Paths = std::vector<std::string>;

// A tree with a job in it, and a base that answers each guess at once. A directory's path ends with a slash.
class WalkedTree {
 public:
  // Listings are in the reverse of the order of `files`.
  explicit WalkedTree(const Paths& files) {
    for (const std::string& file : files) {
      for (size_t start = 0, end = 0; start < file.size(); start = end) {
        end = std::min(file.find('/', start), file.size() - 1) + 1;
        Paths& names = names_[file.substr(0, start)];
        if (std::ranges::count(names, file.substr(0, end)) == 0) names.insert(names.begin(), file.substr(0, end));
      }
    }
    list("");
  }

  // Like find, which enters each directory as it comes to it.
  void walk(TreeWalk::Step step, const auto& wants, bool sorts, const std::string& directory = "") {
    Paths names = names_[directory];
    if (sorts) std::sort(names.begin(), names.end());
    for (const std::string& path : names) {
      if (!wants(path)) continue;
      take(path.ends_with('/') ? TreeWalk::list : step, path);
      if (path.ends_with('/')) walk(step, wants, sorts, path);
    }
  }

  void take(TreeWalk::Step step, const std::string& path) {
    ++(guessed_.erase({step, path}) != 0 ? hits : misses);
    for (size_t end = 0; (end = path.find('/', end) + 1) != 0;) list(path.substr(0, end));
    walk_.note(step, id_of(path), now_ += pace);
    Paths to_list;
    walk_.look_ahead(now_, [&](TreeWalk::Step next, TreeWalk::Id id) {
      if (next == TreeWalk::list) to_list.push_back(paths_[id]);
      return guessed_.emplace(next, paths_[id]).second;
    });
    for (const std::string& directory : to_list) list(directory);
  }

  // The guesses that the job has not come to.
  [[nodiscard]] size_t unused(std::string_view part = "") const {
    return std::ranges::count_if(guessed_, [&](const auto& each) { return each.second.find(part) != part.npos; });
  }

  Nanoseconds pace = kMillisecond;
  size_t hits = 0;
  size_t misses = 0;

 private:
  TreeWalk::Id id_of(const std::string& path) {
    const auto [found, is_new] = ids_.try_emplace(path, paths_.size());
    if (is_new) paths_.push_back(path);
    return found->second;
  }

  void list(const std::string& directory) {
    if (walk_.has_listing(id_of(directory))) return;
    std::vector<TreeWalk::Listed> listed;
    for (const std::string& path : names_[directory]) {
      const std::string_view name = std::string_view{path}.substr(directory.size());
      listed.push_back({id_of(path), name.substr(0, name.find('/')), path.ends_with('/')});
    }
    walk_.add_listing(id_of(directory), static_cast<uint32_t>(std::ranges::count(directory, '/')), listed);
  }

  TreeWalk walk_;
  std::map<std::string, Paths> names_;
  std::map<std::string, TreeWalk::Id> ids_;
  Paths paths_;
  std::set<std::pair<TreeWalk::Step, std::string>> guessed_;
  Nanoseconds now_ = 0;
};

// 12 files for each subject.
Paths study_of(int subjects, const std::string& top = "") {
  Paths files;
  for (int subject = 100; subject < 100 + subjects; ++subject) {
    for (const char* part : {"/anat/", "/func/"}) {
      for (const char* name : {"a.json", "a.nii", "b.json", "b.nii", "c.json", "c.nii"})
        files.push_back(top + "sub-" + std::to_string(subject) + part + name);
    }
  }
  return files;
}

const auto wants_all = [](const std::string&) { return true; };

TEST_CASE("A walk through all of a tree is foreseen, in either order") {
  WalkedTree tree{study_of(60)};
  tree.walk(GENERATE(TreeWalk::look, TreeWalk::read), wants_all, GENERATE(false, true));
  CHECK(tree.misses < 40);
  CHECK(tree.unused() == 0);
}

TEST_CASE("The kinds of name that a walk leaves out are soon left out of the guesses") {
  const std::string unwanted = GENERATE(".nii", "func/", "b.");
  WalkedTree tree{study_of(60)};
  tree.walk(
      TreeWalk::read, [&](const std::string& path) { return path.find(unwanted) == path.npos; }, GENERATE(false, true));
  CHECK(tree.hits > 8 * tree.misses);
  CHECK(tree.unused() < 8);
}

TEST_CASE("A walk through one subject does not go on to the next") {
  WalkedTree tree{study_of(20)};
  const std::string subject = GENERATE("sub-100", "sub-107", "sub-119");
  tree.walk(
      TreeWalk::read, [&](const std::string& path) { return path.starts_with(subject); }, true);
  CHECK(tree.unused() == 0);
}

TEST_CASE("Two walks that take turns are both foreseen") {
  Paths files = study_of(30, "left/");
  const size_t count = files.size();
  std::ranges::copy(study_of(30, "right/"), std::back_inserter(files));
  WalkedTree tree{files};
  for (size_t turn = 0; turn < 2 * count; ++turn) tree.take(TreeWalk::look, files[turn % 2 * count + turn / 2]);
  CHECK(tree.hits > 8 * tree.misses);
}

TEST_CASE("A job that jumps about causes few guesses") {
  Paths files = study_of(300);
  WalkedTree tree{files};
  std::shuffle(files.begin(), files.end(), std::mt19937{GENERATE(1U, 2U, 3U)});
  for (size_t turn = 0; turn < 400; ++turn) tree.take(TreeWalk::read, files[turn]);
  CHECK(tree.unused() < 40);
}

TEST_CASE("Guesses go only as far as the job will get while they are fresh") {
  const Paths files = study_of(100);
  WalkedTree tree{files};
  tree.pace = 100 * kMillisecond;
  for (size_t turn = 0; turn < 200; ++turn) tree.take(TreeWalk::look, files[turn]);
  CHECK(tree.unused(".") <= 8);
}

TEST_CASE("A directory that has moved below its former subdirectory makes no loop") {
  TreeWalk walk;
  walk.add_listing(1, 1, {{2, "inner", true}});
  walk.add_listing(2, 1, {{1, "outer", true}, {3, "a", false}, {4, "b", false}, {5, "c", false}, {6, "d", false}});
  std::vector<TreeWalk::Id> guessed;
  for (const TreeWalk::Id id : {3, 4, 5}) {
    walk.note(TreeWalk::look, id, 0);
    walk.look_ahead(0, [&](TreeWalk::Step, TreeWalk::Id next) { return guessed.push_back(next), true; });
  }
  CHECK(guessed == std::vector<TreeWalk::Id>{6});
}

}  // namespace
}  // namespace sea::schedule
