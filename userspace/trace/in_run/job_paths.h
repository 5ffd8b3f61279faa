// Turns what a collector saw of a job in a run into what the job saw, and says where each file really was.
#pragma once

#include "table/table.h"
#include "trace/format/events.h"

namespace sea::trace {

class JobPaths {
 public:
  explicit JobPaths(view::Table& table) : table_{table} {}

  // Adds the run's tiers, and the name by which the job knows its base.
  void describe_run(Beginning& beginning) const;
  // False if the event is about Sea's own files. Paths in the base keep the base's name.
  bool translate(Event& event);
  // Gives them the mount directory's, if the run has one.
  void show_in_mount(Event& event) const;

 private:
  bool translate(Open& open);
  bool translate(PathCall& call);
  // For a path in a tier. False if it leads to none of the job's files or directories.
  bool leave_tier(std::string& path);
  [[nodiscard]] uint32_t place_of(std::string_view path) const;
  bool is_views_to_serve(const std::string& path);
  void show_in_mount(std::string& path) const;

  view::Table& table_;
};

}  // namespace sea::trace
