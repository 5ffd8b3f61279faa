#pragma once

#include "intercept/common/lookup.h"
#include "intercept/common/symbols.h"
#include "intercept/common/words.h"

namespace sea::trace::preload {

using namespace sea::preload;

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
