#include "run/tiers/speed_probe.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <random>
#include <vector>

#include "support/error.h"
#include "support/fd.h"

namespace sea::run {
namespace {

constexpr size_t kMostSamples = 21;
constexpr Nanoseconds kLongEnough = 300 * kMillisecond;
constexpr size_t kFirstWrite = 256 << 10;
constexpr size_t kLargestWrite = 64 << 20;

// Holds back the signals that would end the process while a file of the probe exists.
class HeldSignals {
 public:
  HeldSignals() {
    sigset_t held;
    sigemptyset(&held);
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ}) sigaddset(&held, number);
    pthread_sigmask(SIG_BLOCK, &held, &before_);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

class Probe {
 public:
  explicit Probe(const std::string& directory) : directory_{directory} {}

  Nanoseconds create_and_remove() {
    std::vector<Nanoseconds> times;
    for (const Nanoseconds start = sys::now(); times.size() < kMostSamples && sys::now() - start < kLongEnough;) {
      const Nanoseconds before = sys::now();
      write_and_remove(0);
      times.push_back(sys::now() - before);
    }
    std::ranges::sort(times);
    return times.empty() ? kLongEnough : times[times.size() / 2];
  }

  // Gives the time from the first write to the end of the sync.
  Nanoseconds write_and_remove(size_t size) {
    // Random, since a base may compress.
    while (data_.size() * sizeof data_[0] < size) data_.push_back(random_());
    const std::string path = directory_ + "/.sea-probe-" + std::to_string(random_());
    const HeldSignals held;
    Fd file{sys::open(AT_FDCWD, path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
    if (!file) refuse(file.get(), "create a file in");
    const Nanoseconds start = sys::now();
    long result = 0;
    for (size_t done = 0; done < size && result >= 0; done += result)
      result = sys::call(SYS_write, file.get(), reinterpret_cast<const char*>(data_.data()) + done, size - done);
    if (size > 0 && result >= 0) result = sys::call(SYS_fsync, file.get());
    const Nanoseconds time = sys::now() - start;
    file = Fd{};
    const int removed = sys::unlink(AT_FDCWD, path.c_str());
    if (result < 0 && result != -EINVAL) refuse(result, "write a file in");
    if (removed < 0) throw Refusal{IoError{-removed, "remove", path}.message() + "; remove it yourself"};
    return time;
  }

 private:
  [[noreturn]] void refuse(long result, const char* operation) const {
    throw Refusal{"--measure: " + IoError{static_cast<int>(-result), operation, directory_}.message() +
                  "; name a directory on the base that you may write in, or give --latency and --bandwidth"};
  }

  const std::string& directory_;
  std::mt19937_64 random_{std::random_device{}()};
  std::vector<uint64_t> data_;
};

}  // namespace

MeasuredSpeed measure_speed(const std::string& directory) {
  Probe probe{directory};
  MeasuredSpeed speed{.create_and_remove = probe.create_and_remove(), .syncing = probe.write_and_remove(1)};
  for (size_t size = kFirstWrite; size <= kLargestWrite && speed.writing - speed.syncing < kLongEnough; size *= 4) {
    speed.writing = probe.write_and_remove(size);
    speed.bytes_written = static_cast<int64_t>(size);
  }
  return speed;
}

}  // namespace sea::run
