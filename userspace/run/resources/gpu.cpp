#include "run/resources/gpu.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <span>

namespace sea::run {
namespace {

constexpr int kNvmlSuccess = 0;
constexpr uint64_t kNotAvailable = UINT64_MAX;

template <class Function>
bool find_in(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

// A record of a process starts with a word for its id and one for its memory. NVML documents three words in all, but
// drivers 535.43 to 535.86 write four under the same function's name, and some are reported to write two.
constexpr std::array<size_t, 3> kWordsInRecord{2, 3, 4};
constexpr size_t kDocumentedWords = 3;

// The least size with which `count` records all have a possible id, and cover all that was written in zeroed `words`.
size_t words_in_record(std::span<const uint64_t> words, size_t count) {
  constexpr uint32_t kLargestId = 1 << 22;
  const auto fits = [&](size_t size) {
    for (size_t index = 0; index < count; ++index) {
      if (const auto id = static_cast<uint32_t>(words[index * size]); id == 0 || id > kLargestId) return false;
    }
    return std::ranges::all_of(words.subspan(count * size), [](uint64_t word) { return word == 0; });
  };
  const auto* found = std::ranges::find_if(kWordsInRecord, fits);
  return found != kWordsInRecord.end() ? *found : kDocumentedWords;
}

}  // namespace

Gpus::Gpus() {
  // Never closed, since it starts threads of its own.
  void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  int (*start)() = nullptr;
  int (*count_devices)(unsigned*) = nullptr;
  int (*device_at)(unsigned, void**) = nullptr;
  if (library == nullptr || !find_in(library, "nvmlInit_v2", start) ||
      !find_in(library, "nvmlDeviceGetCount_v2", count_devices) ||
      !find_in(library, "nvmlDeviceGetHandleByIndex_v2", device_at) ||
      (!find_in(library, "nvmlDeviceGetComputeRunningProcesses_v3", list_processes_) &&
       !find_in(library, "nvmlDeviceGetComputeRunningProcesses_v2", list_processes_)) ||
      start() != kNvmlSuccess)
    return;
  find_in(library, "nvmlShutdown", shut_down_);
  unsigned count = 0;
  if (count_devices(&count) != kNvmlSuccess) return;
  for (unsigned index = 0; index < count; ++index) {
    if (void* device = nullptr; device_at(index, &device) == kNvmlSuccess) devices_.push_back(device);
  }
}

Gpus::~Gpus() {
  if (shut_down_ != nullptr) shut_down_();
}

std::optional<int64_t> Gpus::memory_of(const std::vector<pid_t>& processes) const {
  constexpr unsigned kMostOnADevice = 1024;
  if (devices_.empty()) return {};
  int64_t total = 0;
  for (void* device : devices_) {
    std::vector<uint64_t> words(kMostOnADevice * std::ranges::max(kWordsInRecord));
    unsigned count = kMostOnADevice;
    if (list_processes_(device, &count, words.data()) != kNvmlSuccess) continue;
    count = std::min(count, kMostOnADevice);
    const size_t size = words_in_record(words, count);
    for (size_t at = 0; at < count * size; at += size) {
      if (words[at + 1] != kNotAvailable && std::ranges::count(processes, static_cast<pid_t>(words[at])) > 0)
        total += static_cast<int64_t>(words[at + 1]);
    }
  }
  return total;
}

}  // namespace sea::run
