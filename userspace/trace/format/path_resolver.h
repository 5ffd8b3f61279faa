#pragma once

#include <map>

#include "trace/format/events.h"

namespace sea::trace {

// Resolves the directories of paths a moment after the job used them, from its events where they say enough.
class PathResolver {
 public:
  // Leaves the last component as it is, unless that is "." or "..".
  std::string resolve(std::string_view path);
  // The job has opened a file at this canonical path.
  void note_open(const std::string& path);
  // For a call that succeeded, with its paths resolved.
  void note_change(const PathCall& call);

 private:
  void walk(std::string_view path, std::string& resolved, int& links);
  const std::string& link_at(const std::string& path);
  void forget_from(const std::string& path);

  std::map<std::string, std::string, std::less<>> links_;  // the text is empty if the path is no link
  std::string last_opened_in_;
};

}  // namespace sea::trace
