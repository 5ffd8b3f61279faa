// Somebody else's preload library, in the manner of a profiler or an allocator. It uses files from its constructor
// and from inside the first malloc, and reports each fopen on standard output.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

extern "C" void* __libc_malloc(size_t);

namespace {

void read_settings() {
  for (const char* path : {"/etc/passwd", "settings"}) {
    if (access(path, R_OK) == 0) close(open(path, O_RDONLY));
  }
}

[[gnu::constructor]] void start() {
  if (const char* path = std::getenv("INTERPOSER_NEEDS"); path != nullptr && access(path, R_OK) != 0) _exit(98);
}

}  // namespace

extern "C" void* malloc(size_t size) noexcept {
  static std::atomic<int> phase = 0;
  if (int fresh = 0; phase.compare_exchange_strong(fresh, 1)) {
    read_settings();
    phase = 2;
  }
  if (phase == 1) _exit(97);  // a real allocator holds its lock here, and would hang
  return __libc_malloc(size);
}

extern "C" FILE* fopen(const char* path, const char* mode) {
  dprintf(STDOUT_FILENO, "interposer saw %s\n", path);
  return reinterpret_cast<decltype(&fopen)>(dlsym(RTLD_NEXT, "fopen"))(path, mode);
}
