#include "intercept/common/stream_table.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "support/sys.h"

// glibc's tables for narrow and wide streams, and the operations on either side of those that are replaced.
extern "C" {
extern void* _IO_file_jumps[] __attribute__((weak));
extern void* _IO_wfile_jumps[] __attribute__((weak));
int _IO_file_doallocate(FILE*) __attribute__((weak));
int _IO_file_stat(FILE*, void*) __attribute__((weak));
}

namespace sea::preload {
namespace {

constexpr size_t kFirst = 14;
constexpr size_t kEnd = kFirst + sizeof(StreamOperations) / sizeof(void*);

bool is_writable(void* address) {
  // ORs zero into the word, which the kernel refuses if the page is read-only.
  return sys::call(SYS_futex, address, FUTEX_WAKE_OP_PRIVATE, 0, 0, address,
                   FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

bool is_as_expected(void** narrow, void** wide) {
  return narrow != nullptr && wide != nullptr && narrow[kFirst - 1] == reinterpret_cast<void*>(_IO_file_doallocate) &&
         narrow[kEnd] == reinterpret_cast<void*>(_IO_file_stat) &&
         std::equal(narrow + kFirst, narrow + kEnd + 1, wide + kFirst);
}

}  // namespace

bool replace_stream_operations(const StreamOperations& ours, StreamOperations& beneath) {
  void** const narrow = _IO_file_jumps;
  void** const wide = _IO_wfile_jumps;
  if (!is_as_expected(narrow, wide)) return false;
  // The two lie in one section, so one change of protection serves both.
  void** const first = std::min(narrow, wide) + kFirst;
  void** const end = std::max(narrow, wide) + kEnd;
  const uintptr_t page = reinterpret_cast<uintptr_t>(first) & ~(getauxval(AT_PAGESZ) - 1);
  const size_t size = reinterpret_cast<uintptr_t>(end) - page;
  const bool sealed = !is_writable(first);
  if (sealed != !is_writable(end - 1) || (sealed && sys::call(SYS_mprotect, page, size, PROT_READ | PROT_WRITE) != 0))
    return false;
  std::memcpy(static_cast<void*>(&beneath), narrow + kFirst, sizeof beneath);
  StreamOperations complete = ours;
  if (complete.close == nullptr) complete.close = beneath.close;
  for (void** table : {narrow, wide}) std::memcpy(table + kFirst, &complete, sizeof complete);
  if (sealed) sys::call(SYS_mprotect, page, size, PROT_READ);
  return true;
}

int flags_for_mode(const char* mode) {
  if (mode == nullptr || (mode[0] != 'r' && mode[0] != 'w' && mode[0] != 'a')) return -1;
  int flags = mode[0] == 'r' ? O_RDONLY : O_WRONLY | O_CREAT | (mode[0] == 'w' ? O_TRUNC : O_APPEND);
  for (; *mode != '\0' && *mode != ','; ++mode) {
    if (*mode == '+') flags = (flags & ~O_ACCMODE) | O_RDWR;
    if (*mode == 'e') flags |= O_CLOEXEC;
    if (*mode == 'x') flags |= O_EXCL;
  }
  return flags;
}

}  // namespace sea::preload
