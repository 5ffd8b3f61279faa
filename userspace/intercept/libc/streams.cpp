// stdio, which opens, reads and writes through calls inside libc that no wrapper can replace.
#include "intercept/libc/streams.h"

#include <stdio_ext.h>

#include <cstdio>
#include <cstring>

#include "intercept/common/stream_table.h"
#include "intercept/libc/calls.h"
#include "intercept/libc/growth.h"
#include "support/fd.h"

namespace sea::preload {
namespace {

constinit StreamOperations beneath;

ssize_t read_stream(FILE* stream, void* data, ssize_t size) {
  before_use();
  before_reading_on(stream->_fileno, size);
  return after_read(stream->_fileno, beneath.read(stream, data, size));
}

off64_t seek_stream(FILE* stream, off64_t offset, int whence) {
  before_use();
  return beneath.seek(stream, offset, whence);
}

ssize_t write_stream(FILE* stream, const void* data, ssize_t size) {
  const int earlier_error = stream->_flags & _IO_ERR_SEEN;
  const int saved = errno;
  before_write(stream->_fileno, size);
  ssize_t written = beneath.write(stream, data, size);
  for (int attempt = 0; written < size && attempt < kMostRescues && rescue(stream->_fileno, size - written);
       ++attempt) {
    stream->_flags = (stream->_flags & ~_IO_ERR_SEEN) | earlier_error;
    errno = saved;
    written += beneath.write(stream, static_cast<const char*>(data) + written, size - written);
  }
  return written;
}

struct Mode {
  int flags;
  Text<64> shared;  // the mode without 'x'
  bool names_encoding = false;

  explicit Mode(const char* text) : flags{flags_for_mode(text)} {
    if (flags < 0) return;
    for (; *text != '\0' && *text != ','; ++text) {
      if (*text != 'x' && *text != 'm') shared << std::string_view{text, 1};
    }
    names_encoding = *text == ',';
    shared << text;
  }

  Handled open(const char* path) const {
    const Handled fd = flags < 0 ? std::nullopt : calls::open(here(path), flags, 0666);
    if (fd && *fd >= 0 && (flags & (O_ACCMODE | O_APPEND)) == (O_WRONLY | O_APPEND))
      sys::seek(static_cast<int>(*fd), 0, SEEK_END);
    return fd;
  }
};

// libc sets up a stream on a placeholder, and the job's file then takes the placeholder's descriptor.
constexpr const char* kPlaceholder = "/dev/null";

FILE* put_under(FILE* stream, const Fd& file, const Mode& mode) {
  if (stream != nullptr) sys::call(SYS_dup3, file.get(), stream->_fileno, mode.flags & O_CLOEXEC);
  return stream;
}

FILE* no_stream(int error) {
  errno = -error;
  return nullptr;
}

}  // namespace

void watch_stdio() { replace_stream_operations({read_stream, write_stream, seek_stream}, beneath); }

SEA_WRAP(FILE*, fopen, (const char* path, const char* mode_text)) {
  auto* const next_fopen = next<"fopen", FILE*(const char*, const char*)>();
  const Mode mode{mode_text};
  const Handled opened = mode.open(path);
  if (!opened) return next_fopen(path, mode_text);
  Fd file{static_cast<int>(*opened)};
  if (!file) return no_stream(file.get());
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
  const Handled opened = mode.open(path != nullptr ? path : descriptor_path(stream->_fileno).c_str());
  if (!opened) return next_freopen(path, mode_text, stream);
  Fd file{static_cast<int>(*opened)};
  if (!file) {
    next_freopen("", "r", stream);  // fails too, and leaves the stream closed as a failure must
    return no_stream(file.get());
  }
  // The stream's descriptor had been closed, and the new file has taken its number.
  if (file.get() == stream->_fileno) file = Fd{sys::fcntl(file.get(), F_DUPFD_CLOEXEC, file.get() + 1)};
  return put_under(next_freopen(kPlaceholder, mode.shared.c_str(), stream), file, mode);
}
SEA_ALIAS(freopen64, freopen);

}  // namespace sea::preload
