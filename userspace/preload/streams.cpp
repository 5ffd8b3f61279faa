// stdio, which opens, reads and writes through calls inside libc that no wrapper can replace.
#include "preload/streams.h"

#include <stdio_ext.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstring>

#include "preload/calls.h"
#include "preload/growth.h"
#include "support/fd.h"

// glibc's tables of stream operations, and the three of them that make system calls.
extern "C" {
extern void* _IO_file_jumps[] __attribute__((weak));
extern void* _IO_wfile_jumps[] __attribute__((weak));
ssize_t _IO_file_read(FILE*, void*, ssize_t) __attribute__((weak));
ssize_t _IO_file_write(FILE*, const void*, ssize_t) __attribute__((weak));
off64_t _IO_file_seek(FILE*, off64_t, int) __attribute__((weak));
}

namespace sea::preload {
namespace {

ssize_t read_stream(FILE* stream, void* data, ssize_t size) {
  before_use();
  return _IO_file_read(stream, data, size);
}

off64_t seek_stream(FILE* stream, off64_t offset, int whence) {
  before_use();
  return _IO_file_seek(stream, offset, whence);
}

ssize_t write_stream(FILE* stream, const void* data, ssize_t size) {
  const int earlier_error = stream->_flags & _IO_ERR_SEEN;
  const int saved = errno;
  before_write(stream->_fileno, size);
  ssize_t written = _IO_file_write(stream, data, size);
  for (int attempt = 0; written < size && attempt < kMostRescues && rescue(stream->_fileno, size - written);
       ++attempt) {
    stream->_flags = (stream->_flags & ~_IO_ERR_SEEN) | earlier_error;
    errno = saved;
    written += _IO_file_write(stream, static_cast<const char*>(data) + written, size - written);
  }
  return written;
}

bool is_writable(void* address) {
  // ORs zero into the word, which the kernel refuses if the page is read-only.
  return sys::call(SYS_futex, address, FUTEX_WAKE_OP_PRIVATE, 0, 0, address,
                   FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

// Replaces only slots that hold the function expected, so a libc laid out otherwise is left as it is.
void redirect_operations(void** operations) {
  constexpr size_t kFirst = 14;  // read, write and seek, in that order
  if (operations == nullptr) return;
  void** slots = operations + kFirst;
  if (slots[0] != reinterpret_cast<void*>(_IO_file_read) || slots[1] != reinterpret_cast<void*>(_IO_file_write) ||
      slots[2] != reinterpret_cast<void*>(_IO_file_seek)) {
    return;
  }
  const uintptr_t page = reinterpret_cast<uintptr_t>(slots) & ~(getauxval(AT_PAGESZ) - 1);
  const size_t size = reinterpret_cast<uintptr_t>(slots + 3) - page;
  const bool sealed = !is_writable(slots);
  if (sealed != !is_writable(slots + 2) || (sealed && sys::call(SYS_mprotect, page, size, PROT_READ | PROT_WRITE) != 0))
    return;
  slots[0] = reinterpret_cast<void*>(read_stream);
  slots[1] = reinterpret_cast<void*>(write_stream);
  slots[2] = reinterpret_cast<void*>(seek_stream);
  if (sealed) sys::call(SYS_mprotect, page, size, PROT_READ);
}

struct Mode {
  int flags = -1;   // stays so for a mode that libc will refuse
  Text<64> shared;  // the mode without 'x'
  bool names_encoding = false;

  explicit Mode(const char* text) {
    if (text == nullptr || (text[0] != 'r' && text[0] != 'w' && text[0] != 'a')) return;
    flags = text[0] == 'r' ? O_RDONLY : O_WRONLY | O_CREAT | (text[0] == 'w' ? O_TRUNC : O_APPEND);
    for (; *text != '\0' && *text != ','; ++text) {
      if (*text == '+') flags = (flags & ~O_ACCMODE) | O_RDWR;
      if (*text == 'e') flags |= O_CLOEXEC;
      if (*text == 'x') flags |= O_EXCL;
      if (*text != 'x' && *text != 'm') shared << std::string_view{text, 1};
    }
    names_encoding = *text == ',';
    shared << text;
  }

  long open(const char* path) const {
    const long fd = flags < 0 ? kNotOurs : calls::open(here(path), flags, 0666);
    if (fd >= 0 && (flags & (O_ACCMODE | O_APPEND)) == (O_WRONLY | O_APPEND))
      sys::seek(static_cast<int>(fd), 0, SEEK_END);
    return fd;
  }
};

// libc sets up a stream on a placeholder, and the job's file then takes the placeholder's descriptor.
constexpr const char* kPlaceholder = "/dev/null";

FILE* put_under(FILE* stream, const Fd& file, const Mode& mode) {
  if (stream != nullptr) sys::call(SYS_dup3, file.get(), stream->_fileno, mode.flags & O_CLOEXEC);
  return stream;
}

FILE* fail(int error) {
  errno = -error;
  return nullptr;
}

}  // namespace

void watch_stdio() {
  redirect_operations(_IO_file_jumps);
  redirect_operations(_IO_wfile_jumps);
}

SEA_WRAP(FILE*, fopen, (const char* path, const char* mode_text)) {
  auto* const next_fopen = next<"fopen", FILE*(const char*, const char*)>();
  const Mode mode{mode_text};
  Fd file{static_cast<int>(mode.open(path))};
  if (file.get() == kNotOurs) return next_fopen(path, mode_text);
  if (!file) return fail(file.get());
  if (mode.names_encoding) return put_under(next_fopen(kPlaceholder, mode.shared.c_str()), file, mode);
  FILE* stream = fdopen(file.get(), mode.shared.c_str());
  if (stream != nullptr) static_cast<void>(file.release());
  return stream;
}
SEA_ALIAS(fopen64, fopen);
SEA_ALIAS(_IO_fopen, fopen);

SEA_WRAP(FILE*, freopen, (const char* path, const char* mode_text, FILE* stream)) {
  auto* const next_freopen = next<"freopen", FILE*(const char*, const char*, FILE*)>();
  if (!in_run()) return next_freopen(path, mode_text, stream);
  const int saved = errno;
  if (__fpending(stream) > 0) fflush(stream);  // before the file, which may be the same one, is truncated
  errno = saved;
  const Mode mode{mode_text};
  Fd file{static_cast<int>(mode.open(path != nullptr ? path : descriptor_path(stream->_fileno).c_str()))};
  if (file.get() == kNotOurs) return next_freopen(path, mode_text, stream);
  if (!file) {
    next_freopen("", "r", stream);  // fails too, and leaves the stream closed as a failure must
    return fail(file.get());
  }
  // The stream's descriptor had been closed, and the new file has taken its number.
  if (file.get() == stream->_fileno) file = Fd{sys::fcntl(file.get(), F_DUPFD_CLOEXEC, file.get() + 1)};
  return put_under(next_freopen(kPlaceholder, mode.shared.c_str(), stream), file, mode);
}
SEA_ALIAS(freopen64, freopen);

}  // namespace sea::preload
