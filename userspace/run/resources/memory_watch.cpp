#include "run/resources/memory_watch.h"

#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "run/resources/gpu.h"
#include "run/resources/memory.h"
#include "support/files.h"
#include "support/processes.h"
#include "table/tier_directories.h"

namespace sea::run {
namespace {

constexpr Nanoseconds kShortestInterval = 50 * kMillisecond;
constexpr Nanoseconds kLongestInterval = kSecond;
constexpr int64_t kMostTimeShare = 25;  // each kind of look takes at most this fraction of one core
constexpr int64_t kWorthACloserLook = 16 << 20;

// Counts each page by this process's share of it. It walks the page tables, so it is slow for a large process.
std::optional<int64_t> proportional_memory(pid_t process, const std::vector<std::string>& tiers) {
  std::istringstream lines{read_file(proc_path(process, "/smaps")).value_or("")};
  std::optional<int64_t> total;
  bool is_shared_memory = false;
  int64_t share = 0;
  for (std::string line; std::getline(lines, line);) {
    const auto bytes = [&] { return std::strtoll(line.c_str() + line.find(':') + 1, nullptr, 10) << 10; };
    if (line.find(' ') < line.find(':')) {
      const std::string path = line.substr(std::min(line.find('/'), line.size()));
      is_shared_memory = (path.starts_with("/dev/shm/") || path.starts_with("/dev/zero") ||
                          path.starts_with("/memfd:") || path.starts_with("/SYSV")) &&
                         std::ranges::none_of(tiers, [&](const std::string& tier) { return is_within(path, tier); });
    } else if (line.starts_with("Pss:")) {
      share = bytes();
    } else if (line.starts_with("Anonymous:")) {
      total = total.value_or(0) + (is_shared_memory ? share : std::min<int64_t>(share, bytes()));
    } else if (line.starts_with("SwapPss:")) {
      total = total.value_or(0) + bytes();
    }
  }
  return total;
}

void raise_to(std::atomic<int64_t>& peak, int64_t value) {
  for (int64_t seen = peak; seen < value && !peak.compare_exchange_weak(seen, value);) {
  }
}

}  // namespace

MemoryWatch::MemoryWatch(view::Table& table)
    : header_{table.header()}, tiers_{view::tier_directories(table)}, thread_{[this] { watch(); }} {}

void MemoryWatch::stop() {
  {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void MemoryWatch::watch() {
  const Nanoseconds started = sys::now();
  std::optional<Gpus> gpus;
  for (Nanoseconds pause = kShortestInterval;;) {
    if (std::unique_lock lock{mutex_}; wake_.wait_for(lock, std::chrono::nanoseconds{pause}, [&] { return stopping_; }))
      return;
    if (!gpus) gpus.emplace();
    const Nanoseconds before = sys::clock(CLOCK_THREAD_CPUTIME_ID);
    std::vector<pid_t> processes = descendants_of(header_.settings.supervisor, getpid());
    for (const pid_t task : header_.step_tasks) {
      if (task != 0)
        std::ranges::copy(descendants_of(task, header_.settings.supervisor), std::back_inserter(processes));
    }
    const Nanoseconds cost = sys::clock(CLOCK_THREAD_CPUTIME_ID) - before;
    look(processes);
    if (const auto used = gpus->memory_of(processes)) raise_to(header_.report.peak_gpu_memory_plus_one, *used + 1);
    pause =
        std::clamp(std::max((sys::now() - started) / 20, cost * kMostTimeShare), kShortestInterval, kLongestInterval);
  }
}

void MemoryWatch::look(const std::vector<pid_t>& processes) {
  std::vector<std::pair<pid_t, int64_t>> large;
  int64_t total = 0;
  int64_t shared = 0;
  for (const pid_t process : processes) {
    const std::string status = read_file(proc_path(process, "/status")).value_or("");
    const auto bytes = [&](const char* name) { return field_of(status, name) << 10; };
    const int64_t own = bytes("RssAnon:") + bytes("VmSwap:");
    total += own;
    shared += bytes("RssShmem:");
    raise_to(most_in_files_, bytes("RssFile:") + bytes("RssShmem:"));
    if (own + bytes("RssShmem:") >= kWorthACloserLook) large.emplace_back(process, own);
  }
  // Forked processes share pages, and shared memory may be a tier's file. Either matters only at a new peak.
  const int64_t peak = header_.report.peak_memory;
  if (total + shared > peak && (large.size() > 1 || shared >= kWorthACloserLook)) {
    // Until the next close look, the growth since the last is taken to be the job's own.
    if (sys::now() >= next_close_look_ || large.size() != closely_seen_) {
      const Nanoseconds before = sys::clock(CLOCK_THREAD_CPUTIME_ID);
      correction_ = 0;
      for (const auto& [process, own] : large) correction_ += proportional_memory(process, tiers_).value_or(0) - own;
      next_close_look_ = sys::now() + (sys::clock(CLOCK_THREAD_CPUTIME_ID) - before) * kMostTimeShare;
      closely_seen_ = large.size();
    }
    total += correction_;
  }
  current_ = total;
  raise_to(header_.report.peak_memory, total);
}

void MemoryWatch::note_end(int64_t largest_process) {
  const int64_t in_files = std::max<int64_t>(most_in_files_, static_cast<int64_t>(header_.bytes_mapped));
  raise_to(header_.report.peak_memory, largest_process - in_files);
}

}  // namespace sea::run
