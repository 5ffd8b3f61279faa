// The numbers and arguments of system calls.
#pragma once

#include <fcntl.h>

#include <array>
#include <type_traits>

#include "support/path.h"

namespace sea::preload {

// Newer than some headers, and the same on every architecture.
inline constexpr long kIoUringSetup = 425;
inline constexpr long kCloseRange = 436;
inline constexpr long kOpenat2 = 437;
inline constexpr long kFaccessat2 = 439;
inline constexpr long kFchmodat2 = 452;

// One argument, which becomes whatever type its use calls for.
struct Word {
  long value;
  template <class T>
  operator T() const {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<T>(value);
    } else {
      return static_cast<T>(value);
    }
  }
};

using Words = std::array<Word, 6>;

inline At at(Word dir, Word path) { return {dir, path}; }
inline At here(const char* path) { return {AT_FDCWD, path}; }

}  // namespace sea::preload
