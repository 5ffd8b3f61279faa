// Rules for code in this library, which lives inside other people's processes:
//  1. It links only libc. It never prints, exits, throws or starts a thread.
//  2. A call that succeeds leaves errno as it was.
//  3. Any wrapper may run before the constructor, after vfork, or in a signal handler. So it allocates
//     only if the function that it replaces does, and keeps no descriptor of its own.
//  4. A path that is not Sea's reaches the next definition as it was given, and takes no lock.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <type_traits>

#include "intercept/common/lookup.h"

#define SEA_EXPORT extern "C" __attribute__((visibility("default")))

namespace sea::preload {

template <size_t Size>
struct Symbol {
  constexpr Symbol(const char (&name)[Size]) { std::copy_n(name, Size, text); }
  char text[Size]{};
};

// The definition that ours hides, in libc or in a later preload library: next<"chmod", int(const char*, mode_t)>().
// Null if there is none. With a version, it is libc's definition of that version.
template <Symbol Name, class Signature, Symbol Version = "">
Signature* next() {
  static constinit std::atomic<void*> found{nullptr};
  void* address = found.load(std::memory_order_relaxed);  // racing threads store the same value
  if (address == nullptr) {
    const int saved = errno;
    address = Version.text[0] == '\0' ? find_next(Name.text) : find_next(Name.text, Version.text);
    errno = saved;
    found.store(address, std::memory_order_relaxed);
  }
  return reinterpret_cast<Signature*>(address);
}

// Calls that definition, and fails with ENOSYS if there is none.
template <Symbol Name, class Result = int, class... Args>
Result call_next(Args... args) {
  if (auto* const function = next<Name, Result(Args...)>()) return function(args...);
  errno = ENOSYS;
  if constexpr (std::is_pointer_v<Result>) {
    return nullptr;
  } else {
    return -1;
  }
}

// Turns a kernel-style result into libc's.
template <class Result>
Result answer(Result result) {
  if (result >= 0) return result;
  errno = static_cast<int>(-result);
  return -1;
}

// Whether this process belongs to a run or, in the library of `sea trace`, to a trace.
// Outside one, every wrapper defers to the next definition.
bool in_run();

}  // namespace sea::preload
