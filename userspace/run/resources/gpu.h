// The GPU memory that processes hold, from NVIDIA's management library if the node has it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace sea::run {

class Gpus {
 public:
  Gpus();
  Gpus(const Gpus&) = delete;
  Gpus& operator=(const Gpus&) = delete;
  ~Gpus();

  // Over all devices. Nothing if there is no library or no device.
  [[nodiscard]] std::optional<int64_t> memory_of(const std::vector<pid_t>& processes) const;

 private:
  int (*shut_down_)() = nullptr;
  int (*list_processes_)(void*, unsigned*, void*) = nullptr;
  std::vector<void*> devices_;
};

}  // namespace sea::run
