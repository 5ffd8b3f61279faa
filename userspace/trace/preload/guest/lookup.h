// Finds the definitions that this library hides, by reading the loader's tables. dlsym takes the loader's lock, may
// allocate, and clears dlerror's text, so it cannot run inside an allocator's mutex, its mmap, or a signal handler.
#pragma once

#include "preload/symbols.h"
#include "preload/words.h"

namespace sea::trace::preload {

using namespace sea::preload;

// The first definition in a library after this one, or null.
void* find_next(const char* name);
// A function that the kernel maps into every process, or null.
void* find_in_vdso(const char* name);
// As LD_PRELOAD named it.
const char* own_library();

// Calls the definition that ours hides.
template <Symbol Name, class Result = int, class... Args>
Result call_next(Args... args) {
  static constinit std::atomic<void*> found{nullptr};
  void* address = found.load(std::memory_order_relaxed);  // racing threads store the same value
  if (address == nullptr) found.store(address = find_next(Name.text), std::memory_order_relaxed);
  if (address != nullptr) return reinterpret_cast<Result (*)(Args...)>(address)(args...);
  errno = ENOSYS;
  if constexpr (std::is_pointer_v<Result>) {
    return nullptr;
  } else {
    return -1;
  }
}

}  // namespace sea::trace::preload
