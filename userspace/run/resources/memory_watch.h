// Measures the job's own memory: what its processes hold, without files, the page cache or Sea's tiers.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "table/table.h"

namespace sea::run {

// For the mover's process. It has a thread of its own, since a look at a process can wait for that process.
class MemoryWatch {
 public:
  explicit MemoryWatch(view::Table& table);
  MemoryWatch(const MemoryWatch&) = delete;
  MemoryWatch& operator=(const MemoryWatch&) = delete;
  ~MemoryWatch() { stop(); }

  [[nodiscard]] int64_t current() const { return current_; }
  // A peak can fall between two looks. `largest_process` is the kernel's own figure, which includes mapped files.
  void note_end(int64_t largest_process);
  // Waits for a look that is under way.
  void stop();

 private:
  void watch();
  void look(const std::vector<pid_t>& processes);

  view::Header& header_;
  std::vector<std::string> tiers_;
  std::atomic<int64_t> current_{0};
  std::atomic<int64_t> most_in_files_{0};  // of any one process
  Nanoseconds next_close_look_ = 0;
  int64_t correction_ = 0;  // that it made to the sum of the processes
  size_t closely_seen_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace sea::run
