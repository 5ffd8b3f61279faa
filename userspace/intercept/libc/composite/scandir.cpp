// scandir and scandirat.
#include <climits>
#include <cstddef>
#include <cstring>
#include <utility>

#include "intercept/common/symbols.h"
#include "intercept/libc/composite/directories.h"

namespace sea::preload::composite {
namespace {

using Filter = int(const dirent*);
using Order = int(const dirent**, const dirent**);

// The caller frees each entry and then the array, so each is an allocation of its own.
class Selection {
 public:
  Selection() = default;
  Selection(const Selection&) = delete;
  Selection& operator=(const Selection&) = delete;
  ~Selection() {
    std::for_each_n(entries_, count_, Free{});
    Free{}(entries_);
  }

  bool add(const dirent& entry) {
    if (count_ == capacity_ && !grow()) return false;
    // Callers copy d_reclen bytes, and the stream's record may end right after its name.
    const size_t used = offsetof(dirent, d_name) + std::strlen(entry.d_name) + 1;
    void* const copy = std::calloc(1, std::max<size_t>(used, entry.d_reclen));
    if (copy == nullptr) return false;
    entries_[count_++] = static_cast<dirent*>(std::memcpy(copy, &entry, used));
    return true;
  }

  void sort(Order* order) {
    if (count_ > 1) std::qsort(entries_, count_, kSlotSize, reinterpret_cast<comparison_fn_t>(order));
  }

  int release(dirent*** list) {
    *list = std::exchange(entries_, nullptr);
    return static_cast<int>(std::exchange(count_, 0));
  }

 private:
  static constexpr size_t kSlotSize = sizeof(void*);

  bool grow() {
    if (capacity_ == INT_MAX) {
      errno = EOVERFLOW;
      return false;
    }
    const size_t capacity = std::clamp<size_t>(2 * capacity_, 16, INT_MAX);
    void* const larger = std::realloc(entries_, capacity * kSlotSize);
    if (larger == nullptr) return false;
    entries_ = static_cast<dirent**>(larger);
    capacity_ = capacity;
    return true;
  }

  dirent** entries_ = nullptr;
  size_t count_ = 0;
  size_t capacity_ = 0;
};

int scan(int at, const char* path, dirent*** list, Filter* filter, Order* order) {
  const int errno_before = errno;
  Stream stream = open_stream(at, path);
  if (!stream) return -1;

  Selection selection;
  while (true) {
    errno = 0;  // only errno tells a failed read from the end
    const dirent* const entry = ::readdir(stream.get());
    if (entry == nullptr) break;
    if ((filter == nullptr || filter(entry) != 0) && !selection.add(*entry)) return -1;
  }
  if (errno != 0) return -1;
  stream.reset();

  if (order != nullptr) selection.sort(order);
  errno = errno_before;
  return selection.release(list);
}

}  // namespace

SEA_EXPORT int scandir(const char* path, dirent*** list, Filter* filter, Order* order) {
  if (!in_run()) return next<"scandir", int(const char*, dirent***, Filter*, Order*)>()(path, list, filter, order);
  return scan(AT_FDCWD, path, list, filter, order);
}
SEA_ALIAS(scandir64, scandir);

SEA_EXPORT int scandirat(int at, const char* path, dirent*** list, Filter* filter, Order* order) {
  if (in_run()) return scan(at, path, list, filter, order);
  return next<"scandirat", int(int, const char*, dirent***, Filter*, Order*)>()(at, path, list, filter, order);
}
SEA_ALIAS(scandirat64, scandirat);

}  // namespace sea::preload::composite
