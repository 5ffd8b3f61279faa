// The arguments of system calls.
#pragma once

#include <fcntl.h>

#include <array>
#include <climits>
#include <optional>
#include <type_traits>

#include "bpf/system_calls.h"
#include "support/path.h"
#include "support/sys.h"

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

// What Sea made of a call: the result that the kernel would give, or nothing if the call is to be passed on as it was
// made. Unlike std::optional, it travels in one register.
class Handled {
 public:
  Handled(std::nullopt_t) {}
  Handled(long result) : result_{result} {}

  explicit operator bool() const { return result_ != kNothing; }
  long operator*() const { return result_; }
  bool operator==(const Handled& other) const { return result_ == other.result_; }

 private:
  static constexpr long kNothing = INT_MIN;  // neither a size nor an error
  long result_ = kNothing;
};

inline long call_kernel(long number, const Words& word) {
  return sys::kernel.load(std::memory_order_relaxed)(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}

}  // namespace sea::preload
