#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>

#include "intercept/libc/composite/owners.h"

namespace sea::preload::composite {

// A terminated string that moves to the heap once it outgrows InlineSize. Growth fails with ENOMEM.
template <size_t InlineSize>
class GrowingText {
 public:
  GrowingText() { inline_[0] = '\0'; }

  [[nodiscard]] const char* c_str() const { return heap_ ? heap_.get() : inline_; }
  [[nodiscard]] std::string_view view() const { return {c_str(), size_}; }
  [[nodiscard]] size_t size() const { return size_; }

  void truncate(size_t size) {
    size_ = size;
    data()[size] = '\0';
  }

  [[nodiscard]] bool append(std::string_view text) { return replace(size_, 0, text); }

  // The text must not lie in this string.
  [[nodiscard]] bool replace(size_t start, size_t length, std::string_view text) {
    const size_t new_size = size_ - length + text.size();
    if (new_size >= capacity_ && !grow(2 * new_size)) return false;
    char* const place = data() + start;
    std::memmove(place + text.size(), place + length, size_ - start - length + 1);
    std::copy(text.begin(), text.end(), place);
    size_ = new_size;
    return true;
  }

 private:
  char* data() { return heap_ ? heap_.get() : inline_; }

  bool grow(size_t capacity) {
    Allocated<char> larger{static_cast<char*>(std::malloc(capacity))};
    if (!larger) return false;
    std::memcpy(larger.get(), c_str(), size_ + 1);
    heap_ = std::move(larger);
    capacity_ = capacity;
    return true;
  }

  Allocated<char> heap_;
  size_t size_ = 0;
  size_t capacity_ = InlineSize;
  char inline_[InlineSize];
};

}  // namespace sea::preload::composite
