// Streams of files and of directories, whose system calls are made inside libc.
#include "trace/collect/preload/guest/streams.h"

#include <dirent.h>
#include <sys/mman.h>

#include "intercept/common/stream_table.h"
#include "trace/collect/preload/guest/descriptors.h"
#include "trace/collect/preload/guest/opening.h"
#include "trace/collect/preload/guest/paths.h"

namespace sea::trace::preload {
namespace {

constinit StreamOperations beneath;
constinit bool sees_streams = false;

ssize_t read_stream(FILE* stream, void* data, ssize_t size) {
  const auto call = [&] { return beneath.read(stream, data, size); };
  return is_tracing() ? transfer(call, Way::read, stream->_fileno) : call();
}

ssize_t write_stream(FILE* stream, const void* data, ssize_t size) {
  const auto call = [&] { return beneath.write(stream, data, size); };
  return is_tracing() ? transfer(call, Way::write, stream->_fileno) : call();
}

off64_t seek_stream(FILE* stream, off64_t offset, int whence) {
  const auto call = [&] { return beneath.seek(stream, offset, whence); };
  return is_tracing() ? seek(call, stream->_fileno) : call();
}

int close_stream(FILE* stream) {
  const auto call = [&]() -> long { return beneath.close(stream); };
  return static_cast<int>(is_tracing() ? close_descriptor(call, stream->_fileno) : call());
}

long descriptor_of(const FILE* stream) { return stream != nullptr ? stream->_fileno : -1; }

// A stream that maps its file has operations of its own, and so its close will not be seen.
FILE* finish_opening(FILE* stream, std::string_view mode) {
  const bool maps = mode[0] == 'r' && mode.find('m') < mode.find(',') && mode.find('+') == std::string_view::npos;
  if (stream != nullptr && maps) map([] { return 0L; }, INT64_MAX, PROT_READ, MAP_SHARED, stream->_fileno, 0);
  if (stream != nullptr && (maps || !sees_streams)) forget(stream->_fileno);
  return stream;
}

// Most calls only take an entry from the stream's buffer. The first does not, nor one that is slow.
template <class Read>
long read_directory(DIR* directory, const Read& read) {
  constexpr Nanoseconds kSlow = 50'000;
  if (directory == nullptr || !is_tracing()) return read();
  const Outcome outcome = timed(read);
  const int fd = dirfd(directory);
  if (is_first_use_of_directory(fd) || outcome.duration > kSlow)
    note_path_call({0, outcome.start, outcome.duration}, PathCall::list, {fd, ""});
  return outcome.result;
}

}  // namespace

void watch_stdio() {
  sees_streams = replace_stream_operations({read_stream, write_stream, seek_stream, close_stream}, beneath);
}

SEA_WRAP(FILE*, fopen, (const char* path, const char* mode)) {
  constexpr size_t kLettersRead = 7;  // by glibc
  const int flags = flags_for_mode(mode);
  if (flags < 0 || !is_tracing()) return call_next<"fopen", FILE*>(path, mode);
  FILE* stream = nullptr;
  const auto open = [&](bool exclusive) {
    Text<kLettersRead + 1> changed;
    if (exclusive) changed << mode << "x";
    return descriptor_of(stream = call_next<"fopen", FILE*>(path, exclusive ? changed.c_str() : mode));
  };
  if (std::strlen(mode) < kLettersRead) {
    open_file(open, here(path), flags);
  } else {
    open_as_given([&] { return open(false); }, here(path), flags);
  }
  return finish_opening(stream, mode);
}
SEA_ALIAS(fopen64, fopen);
SEA_ALIAS(_IO_fopen, fopen);

SEA_WRAP(FILE*, freopen, (const char* path, const char* mode, FILE* stream)) {
  const int flags = flags_for_mode(mode);
  const int old = stream->_fileno;
  const auto open = [&] {
    stream = call_next<"freopen", FILE*>(path, mode, stream);
    if (is_tracing()) forget(old);
    return descriptor_of(stream);
  };
  if (flags < 0 || !is_tracing()) return open(), stream;
  open_as_given(open, here(path), flags);
  return finish_opening(stream, mode);
}
SEA_ALIAS(freopen64, freopen);

SEA_WRAP(FILE*, tmpfile, ()) {
  if (!is_tracing()) return call_next<"tmpfile", FILE*>();
  FILE* stream = nullptr;
  open_as_given([&] { return descriptor_of(stream = call_next<"tmpfile", FILE*>()); }, {}, O_RDWR | O_TMPFILE);
  return finish_opening(stream, "w+");
}
SEA_ALIAS(tmpfile64, tmpfile);

SEA_WRAP(DIR*, opendir, (const char* path)) {
  if (!is_tracing()) return call_next<"opendir", DIR*>(path);
  DIR* directory = nullptr;
  path_call([&] { return (directory = call_next<"opendir", DIR*>(path)) != nullptr ? 0L : -1L; }, PathCall::look_up,
            here(path));
  if (directory != nullptr) forget(dirfd(directory));
  return directory;
}

SEA_WRAP(long, readdir, (DIR * directory)) {
  return read_directory(directory, [&] { return call_next<"readdir", long>(directory); });
}
SEA_ALIAS(readdir64, readdir);

SEA_WRAP(long, readdir_r, (DIR * directory, void* entry, void* result)) {
  return read_directory(directory, [&]() -> long { return call_next<"readdir_r">(directory, entry, result); });
}
SEA_ALIAS(readdir64_r, readdir_r);

SEA_WRAP(int, closedir, (DIR * directory)) {
  if (directory != nullptr && is_tracing()) forget(dirfd(directory));
  return call_next<"closedir">(directory);
}

}  // namespace sea::trace::preload
