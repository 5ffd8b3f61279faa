// Finds the directories that the job's programs run from, and has the view speed up the reading there.
#pragma once

#include "uring_flusher/mover.h"

namespace sea::run {

class SoftwareTrees {
 public:
  SoftwareTrees(view::Table& table, mover::Mover& mover) : table_{table}, mover_{mover} {}

  // For a process of the job that has just started. A mount that hangs holds it up only for a moment.
  Task<mover::Failure> survey(pid_t process, std::string program);
  // Adds the trees of an earlier run, and then fetches what that read.
  Task<> replay(mover::Startup earlier);

 private:
  struct Place {
    std::string path;
    bool is_installation;  // it holds nothing but software
  };

  static std::vector<Place> places_of(pid_t process, const std::string& program);
  Task<> look_at(pid_t process, std::string program, std::shared_ptr<bool> is_done);
  Task<> add(Place place, bool is_in_use);
  [[nodiscard]] bool may_be_tree(const std::string& path) const;

  view::Table& table_;
  mover::Mover& mover_;
  std::set<std::string> seen_;
};

}  // namespace sea::run
