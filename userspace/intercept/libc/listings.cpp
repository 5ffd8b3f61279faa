// Directory streams, and the raw calls beneath them.
#include <dirent.h>
#include <pthread.h>

#include <cstdlib>
#include <new>

#include "intercept/libc/calls.h"
#include "intercept/libc/listings.h"
#include "support/fd.h"
#include "view/operations/listing.h"

namespace sea::preload {
namespace {

using view::Entry;
using view::Handle;

// The managed directory that is open on `fd`, if it is one. A placeholder that has outlasted the caching is
// replaced with the directory on the base.
Handle<Entry> managed_directory(int fd) {
  Handle<Entry> directory;
  const auto found = [&](view::Location& at) -> view::Result {
    directory = at.node.entry;
    return 0;
  };
  const auto replace = [&](At path) -> long {
    const Fd real{sys::open(path.dir, path.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    return sys::call(SYS_dup3, real.get(), fd, (sys::fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0);
  };
  if (fd >= 0) route({fd, view::kItself.data()}, view::Follow::yes, found, replace);
  return directory;
}

view::Result read_listing(view::Table& run, view::Cursor& cursor, int fd, Handle<Entry> directory, char* out,
                          size_t room) {
  view::Result filled;
  announced({SYS_getdents64, {fd, ""}}, [&]() -> Handled {
    filled = cursor.read(run, directory, out, room);
    return filled.answer_or(0) > 0 ? Handled{filled.answer_or(0)} : std::nullopt;  // the end is no listing
  });
  return filled;
}

constinit std::atomic<int> open_streams{0};

struct Stream {
  // libc's own streams also start with their descriptor, and go on with a lock, which never holds this value.
  static constexpr uint32_t kMark = 0x5ea0d1a5;
  int fd;
  uint32_t mark = kMark;
  Handle<Entry> directory;
  view::Table* run = current_run();  // a stream goes on after its process has left the run
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  view::Cursor cursor;
  long told = 0;  // the offset after the last record handed out
  size_t size = 0;
  size_t at = 0;
  // Some programs copy a whole dirent from the last record, so there is one to spare.
  alignas(dirent64) std::array<char, 32 * 1024 + sizeof(dirent64)> records;

  Stream(int descriptor, Handle<Entry> entry) : fd{descriptor}, directory{entry} { ++open_streams; }

  static Stream* from(DIR* handle) {
    auto* stream = reinterpret_cast<Stream*>(handle);
    return stream != nullptr && stream->mark == kMark ? stream : nullptr;
  }

  void seek(long offset) {
    cursor = view::Cursor{told = offset};
    size = at = 0;
  }

  long fill() {
    const size_t room = records.size() - sizeof(dirent64);
    if (directory) {
      const view::Result filled = read_listing(*run, cursor, fd, directory, records.data(), room);
      if (filled != view::kTableFull) return filled.answer_or(-EIO);
      directory = managed_directory(fd);
    }
    sys::seek(fd, told, SEEK_SET);
    return sys::call(SYS_getdents64, fd, records.data(), room);
  }

  // Null at the end, or with `error` set.
  dirent64* next_record(int& error) {
    if (at >= size) {
      const long filled = fill();
      error = filled < 0 && filled != -ENOENT ? static_cast<int>(-filled) : 0;  // a removed directory is just empty
      if (filled <= 0) return nullptr;
      size = filled;
      at = 0;
    }
    auto* record = reinterpret_cast<dirent64*>(&records[at]);
    at += record->d_reclen;
    told = record->d_off;
    return record;
  }
};

class Locked {
 public:
  explicit Locked(Stream& stream) : lock_{stream.lock} { pthread_mutex_lock(&lock_); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { pthread_mutex_unlock(&lock_); }

 private:
  pthread_mutex_t& lock_;
};

DIR* make_stream(int fd, Handle<Entry> directory) {
  if (!directory) return next<"fdopendir", DIR*(int)>()(fd);
  void* memory = malloc(sizeof(Stream));
  return memory != nullptr ? reinterpret_cast<DIR*>(new (memory) Stream{fd, directory}) : nullptr;
}

}  // namespace

bool has_open_streams() { return open_streams > 0; }

Handled calls::getdents(int fd, void* buffer, size_t size) {
  const Handle<Entry> directory = managed_directory(fd);
  if (!directory) return std::nullopt;
  // The descriptor's own offset keeps the place, so it survives dup, fork and lseek.
  const long offset = sys::seek(fd, 0, SEEK_CUR);
  if (offset < 0) return offset;
  view::Cursor cursor{offset};
  const view::Result listed = read_listing(*current_run(), cursor, fd, directory, static_cast<char*>(buffer), size);
  if (listed == view::kTableFull) return getdents(fd, buffer, size);
  const long filled = listed.answer_or(-EIO);
  const long moved = filled > 0 ? sys::seek(fd, cursor.offset(), SEEK_SET) : 0;
  return moved < 0 ? moved : filled;
}

// The older record has its type in its last byte, and its name where the type was.
Handled calls::old_getdents(int fd, char* buffer, size_t size) {
  const Handled filled = getdents(fd, buffer, size);
  for (long at = 0; filled && at < *filled;) {
    auto& record = *reinterpret_cast<dirent64*>(buffer + at);
    const auto type = static_cast<char>(record.d_type);
    std::memmove(buffer + at + offsetof(dirent64, d_type), record.d_name, strlen(record.d_name) + 1);
    at += record.d_reclen;
    buffer[at - 1] = type;
  }
  return filled;
}

SEA_WRAP(DIR*, opendir, (const char* path)) {
  const Handled opened = calls::open(here(path), O_RDONLY | O_DIRECTORY | O_NONBLOCK | O_CLOEXEC, 0);
  if (!opened) return call_next<"opendir", DIR*>(path);
  Fd file{static_cast<int>(*opened)};
  DIR* stream = file ? make_stream(file.get(), managed_directory(file.get())) : nullptr;
  if (!file) errno = -file.get();
  if (stream != nullptr) static_cast<void>(file.release());
  return stream;
}

SEA_WRAP(DIR*, fdopendir, (int fd)) {
  const Handle<Entry> directory = (sys::fcntl(fd, F_GETFL) & O_PATH) == 0 ? managed_directory(fd) : Handle<Entry>{};
  if (directory) sys::fcntl(fd, F_SETFD, FD_CLOEXEC);
  return make_stream(fd, directory);
}

SEA_WRAP(int, closedir, (DIR * handle)) {
  Stream* stream = Stream::from(handle);
  if (stream == nullptr) return call_next<"closedir">(handle);
  const int fd = stream->fd;
  *static_cast<volatile uint32_t*>(&stream->mark) = 0;
  free(stream);
  --open_streams;
  return answer(sys::close(fd));
}

SEA_WRAP(dirent64*, readdir, (DIR * handle)) {
  Stream* stream = Stream::from(handle);
  if (stream == nullptr) return next<"readdir", dirent64*(DIR*)>()(handle);
  const Locked locked{*stream};
  int error = 0;
  dirent64* record = stream->next_record(error);
  if (error != 0) errno = error;
  return record;
}
SEA_ALIAS(readdir64, readdir);

SEA_WRAP(int, readdir_r, (DIR * handle, dirent64* entry, dirent64** result)) {
  Stream* stream = Stream::from(handle);
  if (stream == nullptr) return call_next<"readdir_r">(handle, entry, result);
  const Locked locked{*stream};
  int error = 0;
  const dirent64* record = stream->next_record(error);
  if (record != nullptr) std::memcpy(entry, record, offsetof(dirent64, d_name) + strlen(record->d_name) + 1);
  *result = record != nullptr ? entry : nullptr;
  return error;
}
SEA_ALIAS(readdir64_r, readdir_r);

SEA_WRAP(long, telldir, (DIR * handle)) {
  const Stream* stream = Stream::from(handle);
  return stream != nullptr ? stream->told : call_next<"telldir", long>(handle);
}

SEA_WRAP(void, seekdir, (DIR * handle, long offset)) {
  Stream* stream = Stream::from(handle);
  if (stream == nullptr) return next<"seekdir", void(DIR*, long)>()(handle, offset);
  const Locked locked{*stream};
  stream->seek(offset);
}

SEA_WRAP(void, rewinddir, (DIR * handle)) {
  if (Stream::from(handle) == nullptr) return next<"rewinddir", void(DIR*)>()(handle);
  sea_wrap_seekdir(handle, 0);
}

SEA_WRAP(ssize_t, getdents64, (int fd, void* buffer, size_t size)) {
  const Handled result = calls::getdents(fd, buffer, size);
  return answer(result ? *result : sys::call(SYS_getdents64, fd, buffer, size));
}

SEA_WRAP(ssize_t, getdirentries, (int fd, char* buffer, size_t size, off_t* start)) {
  const off_t offset = sys::seek(fd, 0, SEEK_CUR);
  const ssize_t filled = sea_wrap_getdents64(fd, buffer, size);
  if (filled >= 0) *start = offset;
  return filled;
}
SEA_ALIAS(getdirentries64, getdirentries);

}  // namespace sea::preload
