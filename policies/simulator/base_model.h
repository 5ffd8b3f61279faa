// A network file system as one node sees it: requests overlap, data shares one link, and the client caches.
#pragma once

#include "policies/schedule/concurrency_limiter.h"
#include "policies/simulator/clock.h"
#include "policies/simulator/simulator.h"

namespace sea::simulator {

// Requests for each call, once its path has been looked up. A change is followed by a request for the new attributes,
// and the client sends a file's times separately from its data.
namespace requests {
inline constexpr int kLookUp = 1;
inline constexpr int kOpen = 1;
inline constexpr int kCreate = 2;
inline constexpr int kAlter = 2;
inline constexpr int kSync = 1 + kAlter;
inline constexpr int kRename = kLookUp + 1 + kAlter;
inline constexpr int kRemove = 1;
}  // namespace requests

// Whether a transfer waits for the policy's caps, which hold only for the mover.
enum class Capped : uint8_t { no, yes };

class BaseModel {
 public:
  BaseModel(Clock& clock, const Workload& workload, const Plan& plan, BaseSpeed speed, Outcome& outcome);

  // Where things are, and how large, at this point of the replay.
  [[nodiscard]] uint32_t path_of(uint32_t entry) const { return nodes_[entry].path; }
  [[nodiscard]] uint32_t directory_of(uint32_t entry) const { return workload_.paths[path_of(entry)].directory; }
  [[nodiscard]] int64_t size_of(uint32_t entry) const { return nodes_[entry].size; }
  // Keeps those up to date for a step that does not reach the base.
  void note(const JobCall& step);

  // As a job's own call.
  Task<> perform(const JobCall& step);

  schedule::ConcurrencyLimiter& limiter() { return limiter_; }
  // Waits until the caps let the mover start this many operations, which carry `bytes` between them. An operation is
  // one call of the mover's, and may take several requests.
  Task<> admit(int64_t operations, int64_t bytes = 0);

  Task<> ask(int64_t count);
  // The client holds a directory's lock for these, so they are serial within it.
  Task<> ask_in(uint32_t directory, int64_t count);
  // Looks up each part of the entry's path that the client no longer trusts.
  Task<> reach(uint32_t entry);
  Task<> list(uint32_t directory);
  // Of the part that is not in the page cache.
  Task<> read(uint32_t entry, int64_t bytes, int64_t request_size, int64_t in_flight, Capped capped);
  // Reads those parts that the job is taken to read next.
  Task<> read_ranges(uint32_t entry, int64_t bytes);
  // Stops early, and then gives false, if `wanted` says so.
  Task<bool> write(uint32_t entry, int64_t bytes, FunctionRef<bool()> wanted, Capped capped);

  static constexpr int64_t kLargestRequest = 1 << 20;
  static constexpr int64_t kReadAhead = 128 << 10;

 private:
  struct Node {
    uint32_t path;
    bool has_changed = false;  // since the client last had its attributes
    int64_t size;
    int64_t cached = 0;
    int64_t read_ahead = 0;  // and not yet read by the job
    int64_t dirty = 0;
    Nanoseconds trusted_until = 0;
    Nanoseconds arrives_at = 0;  // the last of what counts as cached
    Semaphore lock;
  };
  struct Transfer {
    Nanoseconds next;  // when more may be asked for
    Nanoseconds done;
  };

  Transfer book_link(int64_t bytes, int64_t request_size, int64_t in_flight);
  Task<> refresh(uint32_t entry);
  Task<> change_directory(uint32_t entry, int count);
  Task<> write_back(uint32_t entry);
  Task<> open(const JobCall& step);
  Task<> read(const JobCall& step);

  Clock& clock_;
  const Workload& workload_;
  const Plan& plan_;
  BaseSpeed speed_;
  Outcome& outcome_;
  std::vector<Node> nodes_;
  Nanoseconds link_free_at_ = 0;
  schedule::ConcurrencyLimiter limiter_;
  // Operations that carry no data do not queue behind those that wait for bandwidth.
  Semaphore transfer_queue_;
  Semaphore operation_queue_;
};

// Renames that the replay takes in another order than the job did could make a loop of parents.
inline constexpr size_t kDeepest = 256;

}  // namespace sea::simulator
