#include "table/mapped_file.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

namespace sea::view {

[[gnu::hot]] int MappedFile::map(int fd, size_t size) {
  constexpr size_t kSmallestMapping = 16 << 20;
  const auto map_file = [&] { return sys::call(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0); };
  const size_t needed = std::bit_ceil(size);
  size = std::max(kSmallestMapping, needed);
  long address = map_file();
  if (address == -ENOMEM && std::exchange(size, needed) != needed) address = map_file();
  if (address < 0) return static_cast<int>(address);
  latest_ = address | std::countr_zero(size);
  first_ = span();
  return 0;
}

bool MappedFile::extend(size_t size, FunctionRef<Fd()> reopen) {
  size = std::bit_ceil(size);
  for (uintptr_t earlier = latest_; Span{earlier}.size() < size;) {
    // An old size of zero maps the same file again, which needs neither a descriptor nor the file's name.
    long address = sys::call(SYS_mremap, first_.bytes(), 0, size, MREMAP_MAYMOVE);
    if (address < 0)
      address = sys::call(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, reopen().get(), 0);
    if (address < 0) return false;
    if (latest_.compare_exchange_strong(earlier, address | std::countr_zero(size))) {
      // The earlier mapping stays valid, but its pages would count twice in this process's size.
      sys::call(SYS_madvise, Span{earlier}.bytes(), Span{earlier}.size(), MADV_DONTNEED);
      break;
    }
    sys::call(SYS_munmap, address, size);
  }
  return true;
}

void MappedFile::unmap() {
  if (span().bytes() != first_.bytes()) sys::call(SYS_munmap, span().bytes(), span().size());
  if (first_.bytes() != nullptr) sys::call(SYS_munmap, first_.bytes(), first_.size());
  first_ = Span{latest_ = 0};
}

}  // namespace sea::view
