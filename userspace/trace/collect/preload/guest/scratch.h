// Room for a path or a command line. Most fit in a little of the stack, which a wrapper on a signal stack can spare,
// and which costs a short process no page fault.
#pragma once

#include <sys/mman.h>

#include "support/path.h"
#include "support/sys.h"

namespace sea::trace::preload {

class Scratch {
 public:
  static constexpr size_t kLargest = PATH_MAX;

  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (large_ != nullptr) sys::call(SYS_munmap, large_, kLargest);
  }

  // False, with nothing added, if it does not fit.
  bool append(std::string_view text) {
    if (text.size() > capacity() - size_ && (text.size() > kLargest - size_ || !grow())) return false;
    if (!text.empty()) std::memcpy(data() + size_, text.data(), text.size());
    size_ += text.size();
    return true;
  }

  // `read` takes a buffer and its size, and answers as the kernel does. False if that failed, or may be cut short.
  template <class Read>
  bool fill(const Read& read) {
    long size = read(data(), capacity());
    if ((size == -ERANGE || size == static_cast<long>(capacity())) && grow()) size = read(data(), capacity());
    size_ = size > 0 ? size : 0;
    return size_ > 0 && size_ < capacity();
  }

  void cut_to(size_t size) { size_ = size; }
  [[nodiscard]] std::string_view view() const { return {large_ != nullptr ? large_ : small_.data(), size_}; }

 private:
  char* data() { return large_ != nullptr ? large_ : small_.data(); }
  [[nodiscard]] size_t capacity() const { return large_ != nullptr ? kLargest : small_.size(); }

  bool grow() {
    if (large_ != nullptr) return false;
    const long address =
        sys::call(SYS_mmap, nullptr, kLargest, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address < 0) return false;
    large_ = static_cast<char*>(std::memcpy(reinterpret_cast<void*>(address), small_.data(), size_));
    return true;
  }

  std::array<char, 512> small_;
  char* large_ = nullptr;
  size_t size_ = 0;
};

}  // namespace sea::trace::preload
