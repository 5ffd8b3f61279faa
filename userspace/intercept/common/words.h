// The arguments of system calls.
#pragma once

#include <fcntl.h>

#include <array>
#include <type_traits>

#include "bpf/system_calls.h"
#include "support/path.h"

namespace sea::preload {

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

// The argument at one of the positions that the table of system calls gives.
inline Word argument(const Words& words, size_t position) {
  return position < words.size() ? words[position] : Word{position == syscalls::kWorkingDirectory ? AT_FDCWD : 0};
}
// Its path is null if the operand is only a descriptor.
inline At at(const Words& words, syscalls::Operand operand) {
  return {argument(words, operand.descriptor), argument(words, operand.detail)};
}
inline At here(const char* path) { return {AT_FDCWD, path}; }

}  // namespace sea::preload
