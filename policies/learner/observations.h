// What the learner keeps of its traces: the names in the bases, and what became of each.
#pragma once

#include <deque>
#include <set>

#include "policies/rules/policy.h"

namespace sea::learner {

enum class Fate : uint8_t {
  read,               // an input that is worth fetching whole
  skimmed,            // an input that is not
  kept,               // written, and there at the end
  passing,            // a written file's name that is gone by the end
  passing_directory,  // the same for a directory
};

struct Range {
  uint64_t start = 0;
  uint64_t end = 0;
  bool operator==(const Range&) const = default;
};

struct Name {
  std::string path;  // relative to its base
  uint32_t job = 0;
  Fate fate = Fate::read;
  uint64_t size = 0;
  Nanoseconds first_use = 0;
  uint32_t opens = 0;
  uint32_t opens_to_write = 0;
  bool read_back = false;     // by the job that wrote it
  std::vector<Range> ranges;  // that were read of one that is skimmed
  bool is_rewritten = false;  // a kept file that the job came back to change; only a run notes this

  [[nodiscard]] bool is_input() const { return fate == Fate::read || fate == Fate::skimmed; }
  [[nodiscard]] bool passes() const { return fate == Fate::passing || fate == Fate::passing_directory; }
  // What it costs to send: its bytes, and as many again as would pass during its round trips.
  [[nodiscard]] uint64_t weight() const { return size + (256 << 10); }
};

// A variable whose value shows in a job's paths.
struct Parameter {
  std::string name;
  std::string value;
  bool is_number = false;
  std::set<std::string, std::less<>> labels;  // a number counts only after one of these, such as "sub-"
};

struct Job {
  std::string trace;
  std::vector<std::string> command;
  std::vector<std::string> bases;
  policy::Variables variables;
  std::vector<Parameter> parameters;          // longest first
  std::set<std::string, std::less<>> listed;  // directories, each empty or ending with a slash
};

// Nothing if the path is in none of the bases.
std::optional<std::string> relative_to(const std::vector<std::string>& bases, const std::string& path);

struct Observations {
  std::vector<Job> jobs;
  std::deque<Name> names;
  std::vector<std::string> warnings;
  // Only a run sees the files that its job left alone. Each of these stands for `unread_step` of them.
  std::vector<Name> unread{};
  uint64_t unread_step = 1;
};

}  // namespace sea::learner
