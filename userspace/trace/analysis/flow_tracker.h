// Works out whose bytes each program read. A trace does not say which parts of a file were written, so a read is
// divided among those who had begun to write the file, by how much each wrote.
#pragma once

#include <map>
#include <unordered_map>

#include "trace/analysis/analysis.h"

namespace sea::trace {

class FlowTracker {
 public:
  explicit FlowTracker(Analysis& analysis) : analysis_{analysis} {}

  // The file's earlier contents are gone.
  void empty(uint32_t file);
  void write(uint32_t file, uint32_t program, uint64_t bytes, Nanoseconds from);
  void read(uint32_t file, uint32_t program, uint64_t bytes, uint64_t size, Nanoseconds until);
  // Once for each file, with its size if the job left it behind.
  void end(uint32_t file, std::optional<uint64_t> left, bool is_never_read);
  void finish();

 private:
  struct Access {
    uint32_t program;
    uint64_t bytes;
    uint64_t size;  // of the file, for a read
    Nanoseconds time;
  };
  // Reads are divided last, since a writer that keeps the file open is heard of after its readers.
  struct Contents {
    std::vector<Access> writes;  // one for each program
    std::vector<Access> reads;
  };
  using Ends = std::pair<uint32_t, uint32_t>;
  using Flows = std::map<Ends, Flow>;

  static void divide(const Contents& contents, const Access& read, Flows& flows);
  void settle(const Contents& contents, std::optional<uint64_t> left);

  Analysis& analysis_;
  std::unordered_map<uint32_t, Contents> files_;
  Flows flows_;
};

}  // namespace sea::trace
