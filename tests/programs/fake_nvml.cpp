// Stands in for NVIDIA's management library. Each of two devices has the processes listed in $GPU_USERS, a file of
// "PID BYTES" lines.
#include <cstdio>
#include <cstdlib>

struct ProcessInfo {
  unsigned pid;
  unsigned long long used_memory;
  unsigned gpu_instance;
  unsigned compute_instance;
};

extern "C" {
int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { return *count = 2, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned /*index*/, void** device) { return *device = device, 0; }

int nvmlDeviceGetComputeRunningProcesses_v3(void* /*device*/, unsigned* count, ProcessInfo* users) {
  const unsigned most = *count;
  *count = 0;
  FILE* file = std::fopen(std::getenv("GPU_USERS"), "r");
  if (file == nullptr) return 0;
  while (*count < most && std::fscanf(file, "%u %llu", &users[*count].pid, &users[*count].used_memory) == 2) ++*count;
  return std::fclose(file);
}
}
