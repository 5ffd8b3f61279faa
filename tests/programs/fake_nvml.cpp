// Stands in for NVIDIA's management library. Each of two devices has the processes listed in $GPU_USERS, a file of
// "PID BYTES" lines. $GPU_RECORD_BYTES gives the size of a record, if it is not the documented 24.
#include <cstdio>
#include <cstdlib>
#include <cstring>

struct ProcessInfo {
  unsigned pid;
  unsigned long long used_memory;
  unsigned gpu_instance;
  unsigned compute_instance;
  unsigned long long protected_memory;
};

extern "C" {
int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { return *count = 2, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned /*index*/, void** device) { return *device = device, 0; }

int nvmlDeviceGetComputeRunningProcesses_v3(void* /*device*/, unsigned* count, char* records) {
  const unsigned most = *count;
  *count = 0;
  FILE* file = std::fopen(std::getenv("GPU_USERS"), "r");
  if (file == nullptr) return 0;
  const char* given = std::getenv("GPU_RECORD_BYTES");
  const size_t size = given != nullptr ? std::strtoul(given, nullptr, 10) : 24;
  ProcessInfo user{0, 0, ~0U, ~0U, 0};
  while (*count < most && std::fscanf(file, "%u %llu", &user.pid, &user.used_memory) == 2)
    std::memcpy(records + size * (*count)++, &user, size);
  return std::fclose(file);
}
}
