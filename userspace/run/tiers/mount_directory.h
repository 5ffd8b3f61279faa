// The real directory behind a mount directory (view/resolve/mount.h), which only programs outside the view can reach.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "run/tiers/places.h"

namespace sea::run {

class MountDirectory {
 public:
  MountDirectory() = default;
  // Throws Refusal. The result has no path if nothing is named, or the base itself is.
  MountDirectory(const std::string& named, const std::vector<std::string>& bases, const std::vector<TierChoice>& tiers);

  [[nodiscard]] const std::string& path() const { return path_; }
  // Where a file of Sea's own must go for the job to see it at this absolute path.
  [[nodiscard]] std::string on_base(const std::string& file) const;
  // Moves a working directory in the mount directory to the base. Throws Refusal.
  void move_working_directory() const;
  // Warns of programs that could not see into it. False if they may have written there.
  [[nodiscard]] bool review(const std::set<std::string>& unintercepted) const;

 private:
  std::string path_;
  std::string base_;
  std::set<std::string> names_at_start_;
};

}  // namespace sea::run
