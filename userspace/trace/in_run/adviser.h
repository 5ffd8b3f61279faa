// Tells a run's mover, as they happen, of the events that only the kernel sees. They reach it as the job's own hints
// do, through the table, and decide only when it looks at a file and what it reads ahead.
#pragma once

#include <map>
#include <set>

#include "table/table.h"
#include "trace/format/events.h"

namespace sea::trace {

class Adviser {
 public:
  explicit Adviser(view::Table& table) : table_{table} {}

  // For an event that JobPaths has translated.
  void hear(const Event& event);

 private:
  using Key = std::pair<uint64_t, uint64_t>;
  struct LargeFile {
    std::string path;
    view::Handle<view::Entry> entry{};  // once it has had a miss
  };

  void note_open(const Open& open);
  void note_unserved_read(const Open& open);
  void note_page_miss(const Use& use);
  void note_close(const Use& use);
  view::Handle<view::Entry> file_on_base(const std::string& path);

  view::Table& table_;
  std::map<Key, LargeFile> large_files_;  // on the base
  std::set<Key> unserved_reads_;
};

}  // namespace sea::trace
