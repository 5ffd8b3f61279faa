#include "run/resources/gpu.h"

#include <dlfcn.h>

#include <algorithm>

namespace sea::run {
namespace {

constexpr int kNvmlSuccess = 0;
constexpr uint64_t kNotAvailable = UINT64_MAX;

template <class Function>
bool find_in(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

}  // namespace

// nvmlProcessInfo_v2_t, which versions 2 and 3 of the call both fill in.
struct Gpus::ProcessInfo {
  unsigned process;
  uint64_t used_memory;
  unsigned gpu_instance;
  unsigned compute_instance;
};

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
    std::vector<ProcessInfo> users(kMostOnADevice);
    unsigned count = kMostOnADevice;
    if (list_processes_(device, &count, users.data()) != kNvmlSuccess) continue;
    users.resize(std::min(count, kMostOnADevice));
    for (const ProcessInfo& user : users) {
      if (user.used_memory != kNotAvailable && std::ranges::count(processes, static_cast<pid_t>(user.process)) > 0)
        total += static_cast<int64_t>(user.used_memory);
    }
  }
  return total;
}

}  // namespace sea::run
