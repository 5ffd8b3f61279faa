// Calls that make a file larger. None may fail because a tier is full.
#include "intercept/libc/growth.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <cstdarg>

#include "intercept/libc/calls.h"
#include "view/migration/mappings.h"
#include "view/operations/attributes.h"
#include "view/read_cache.h"
#include "view/thread_numbers.h"

namespace sea::preload {
namespace {

constexpr size_t kCheckEvery = 1 << 20;
// A copy of "everything" is cut into pieces, between which its room is checked.
constexpr size_t kLargestCopy = 8 << 20;

// What a thread has written since it last looked at the room.
struct Unchecked {
  size_t bytes = 0;
  unsigned doublings = 0;
  std::optional<int> last_fd;
  bool is_scattered = false;

  // Less at first, or many threads could each stay just short of a check.
  static constexpr unsigned kMostDoublings = 3;
  [[nodiscard]] size_t most() const { return kCheckEvery >> (kMostDoublings - doublings); }
};
constinit thread_local Unchecked unchecked;

int64_t as_amount(size_t size) { return static_cast<int64_t>(std::min<size_t>(size, INT64_MAX / 4)); }

bool is_in_tier(int fd) {
  struct stat status {};
  view::Table* run = current_run();
  return run != nullptr && view::tier_of_descriptor(*run, fd, status) >= 0;
}

// Runs `write`, which is told how much has been written already, until the tier is not what stops it.
template <class Write>
ssize_t write_all(int fd, size_t size, bool can_resume, const Write& write) {
  before_write(fd, size);
  const int saved = errno;
  size_t done = 0;
  for (int rescues = 0;;) {
    before_use();
    const ssize_t result = write(done);
    if (result < 0) {
      if (rescues++ == kMostRescues || !rescue(fd, size - done)) return done > 0 ? static_cast<ssize_t>(done) : result;
      errno = saved;
      continue;
    }
    done += result;
    // Many programs take a short write to a file for a failure.
    if (done >= size || result == 0 || !can_resume || !is_in_tier(fd)) return static_cast<ssize_t>(done);
  }
}

// Writes from a vector, resuming inside a part if need be. `write` gets parts and the bytes written so far.
template <class Write>
ssize_t write_parts(int fd, const iovec* parts, int count, const Write& write) {
  size_t size = 0;
  for (int index = 0; parts != nullptr && count <= IOV_MAX && index < count; ++index) size += parts[index].iov_len;
  return write_all(fd, size, true, [&](size_t done) {
    int first = 0;
    size_t skipped = done;
    for (; skipped > 0 && skipped >= parts[first].iov_len; ++first) skipped -= parts[first].iov_len;
    if (skipped == 0) return write(parts + first, count - first, done);
    const iovec rest{static_cast<char*>(parts[first].iov_base) + skipped, parts[first].iov_len - skipped};
    return write(&rest, 1, done);
  });
}

template <class Copy>
ssize_t copy_into(int in, int fd, size_t size, const Copy& copy) {
  before_use();
  if (size > kLargestCopy && is_in_tier(fd)) size = kLargestCopy;
  before_reading_on(in, size);
  return after_read(in, write_all(fd, std::min(size, kCheckEvery), false, [&](size_t) { return copy(size); }));
}

// False if a signal ends the wait. Does not wait for a descriptor that would not block.
bool wait_for(int fd, short event) {
  pollfd file{fd, event, 0};
  return (sys::fcntl(fd, F_GETFL) & O_NONBLOCK) != 0 || answer(sys::call(SYS_ppoll, &file, 1, nullptr, nullptr)) >= 0;
}

// The mover takes a sleeping thread to be one that is not using a file. One that sends a file to a full pipe or socket
// is, so it waits for room beforehand, and says that it is in the middle of a transfer while it may still sleep there.
template <class Copy>
ssize_t copy_out_of(int in, int out, bool may_block, const Copy& copy) {
  if (!is_in_tier(in)) return before_use(), copy();
  if (may_block && !wait_for(out, POLLOUT)) return -1;
  auto& threads = current_run()->header().transferring_threads;
  const int32_t thread = view::thread_on_node(*current_run());
  before_use();
  threads[thread % threads.size()] = thread;
  const ssize_t result = copy();
  threads[thread % threads.size()] = 0;
  return result;
}

// `send` is given the size of a piece.
template <class Send>
ssize_t send_file(int in, int out, size_t size, bool may_block, const Send& send) {
  return copy_into(in, out, size, [&](size_t piece) {
    return copy_out_of(in, out, may_block && piece > 0, [&] { return send(piece); });
  });
}

template <class Send>
ssize_t splice_file(int in, int out, size_t size, unsigned flags, const Send& send) {
  const bool may_block = (flags & SPLICE_F_NONBLOCK) == 0;
  // Waits for the pipe here: the mover takes a sleeping thread to be one that is not about to write.
  if (may_block && size > 0 && is_in_tier(out) && !wait_for(in, POLLIN)) return -1;
  return send_file(in, out, size, may_block, send);
}

// Gives the descriptor to map in place of `fd`, if there is one.
Fd before_mapping(view::Table& run, int fd, off_t offset, size_t size, int protection, int flags) {
  view::catch_up(run);
  if (size >= (1 << 20)) run.header().bytes_mapped += size;
  if (size >= (1 << 20) && run.settings().company == view::Company::peers)
    view::note_mapping(run, fd, (flags & MAP_TYPE) != MAP_PRIVATE);
  Fd original = view::open_original(run, fd, protection, flags);
  if (original) return original;
  // mprotect can make a shared mapping writable later, if the descriptor allows it.
  const bool writable = (flags & MAP_SHARED) != 0 && (sys::fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
  view::prepare_mapping(run, fd, offset, offset + as_amount(size), writable);
  return original;
}

// Between a tier and the base the kernel refuses, though the job sees one file system.
ssize_t copy_by_hand(int in, off_t* in_offset, int out, off_t* out_offset, size_t size) {
  const off_t resume_at = out_offset != nullptr ? sys::seek(out, 0, SEEK_CUR) : 0;
  if (out_offset != nullptr) sys::seek(out, *out_offset, SEEK_SET);
  // Not by sys::call, whose mark would keep it out of a trace.
  const long copied =
      sys::dispatch(SYS_sendfile, out, in, sys::word(in_offset), sys::word(std::min<size_t>(size, INT_MAX)));
  if (out_offset != nullptr) {
    *out_offset += std::max(copied, 0L);
    sys::seek(out, resume_at, SEEK_SET);
  }
  return copied;
}

using Map = void*(void*, size_t, int, int, int, off_t);
using Remap = void*(void*, size_t, size_t, int, ...);

off_t advanced(off_t offset, size_t done) { return offset < 0 ? offset : offset + static_cast<off_t>(done); }

// A file that gathers appends cannot take a write anywhere else.
void before_writing_with(int fd, int flags) {
  constexpr int kNoAppend = 0x20;  // RWF_NOAPPEND, which older headers lack
  if ((flags & kNoAppend) != 0) calls::before_setting_flags(fd, F_SETFL, 0);
}

}  // namespace

void before_write(int fd, size_t size) {
  view::Table* run = current_run();
  if (run == nullptr) return;
  view::catch_up(*run);
  unchecked.is_scattered |= std::exchange(unchecked.last_fd, fd) != fd;
  if ((unchecked.bytes += size) < unchecked.most()) return;
  const Unchecked written = std::exchange(
      unchecked, {.doublings = std::min(unchecked.doublings + 1, Unchecked::kMostDoublings), .last_fd = fd});
  if (written.is_scattered) view::note_scattered_writes(*run, as_amount(written.bytes));
  view::make_room_for(*run, fd, as_amount(size), view::SpaceNeed::foreseen);
  view::catch_up(*run);
}

bool rescue(int fd, size_t size) {
  view::Table* run = errno == ENOSPC || errno == EDQUOT ? current_run() : nullptr;
  return run != nullptr && view::make_room_for(*run, fd, as_amount(size), view::SpaceNeed::refused);
}

SEA_WRAP(ssize_t, write, (int fd, const void* data, size_t size)) {
  return write_all(fd, size, true, [&](size_t done) {
    return next<"write", ssize_t(int, const void*, size_t)>()(fd, static_cast<const char*>(data) + done, size - done);
  });
}
SEA_ALIAS(__write, write);

SEA_WRAP(ssize_t, pwrite, (int fd, const void* data, size_t size, off_t offset)) {
  return write_all(fd, size, true, [&](size_t done) {
    return call_next<"pwrite", ssize_t>(fd, static_cast<const char*>(data) + done, size - done, advanced(offset, done));
  });
}
SEA_ALIAS(pwrite64, pwrite);

SEA_WRAP(ssize_t, writev, (int fd, const iovec* parts, int count)) {
  return write_parts(fd, parts, count,
                     [&](const iovec* rest, int left, size_t) { return call_next<"writev", ssize_t>(fd, rest, left); });
}

SEA_WRAP(ssize_t, pwritev, (int fd, const iovec* parts, int count, off_t offset)) {
  return write_parts(fd, parts, count, [&](const iovec* rest, int left, size_t done) {
    return call_next<"pwritev", ssize_t>(fd, rest, left, advanced(offset, done));
  });
}
SEA_ALIAS(pwritev64, pwritev);

SEA_WRAP(ssize_t, pwritev2, (int fd, const iovec* parts, int count, off_t offset, int flags)) {
  before_writing_with(fd, flags);
  return write_parts(fd, parts, count, [&](const iovec* rest, int left, size_t done) {
    return call_next<"pwritev2", ssize_t>(fd, rest, left, advanced(offset, done), flags);
  });
}
SEA_ALIAS(pwritev64v2, pwritev2);

SEA_WRAP(ssize_t, sendfile, (int out, int in, off_t* offset, size_t size)) {
  return send_file(in, out, size, true,
                   [&](size_t piece) { return call_next<"sendfile", ssize_t>(out, in, offset, piece); });
}
SEA_ALIAS(sendfile64, sendfile);

SEA_WRAP(ssize_t, splice, (int in, off_t* in_offset, int out, off_t* out_offset, size_t size, unsigned flags)) {
  return splice_file(in, out, size, flags, [&](size_t piece) {
    return call_next<"splice", ssize_t>(in, in_offset, out, out_offset, piece, flags);
  });
}

Handled calls::transfer(long number, const Words& word) {
  const syscalls::SystemCall call = syscalls::describe(number);
  const bool copies = call.kind == syscalls::Kind::splice;
  const int in = word[call.subject.descriptor];
  const int out = copies ? static_cast<int>(word[call.target.descriptor]) : in;
  if (number == SYS_pwritev2) before_writing_with(out, word[5]);
  before_use();
  if (!is_in_tier(out) && !(copies && is_in_tier(in))) return std::nullopt;
  const auto write = [&](const void* data, size_t size, size_t done) {
    return answer(sys::call(number, out, data, size, advanced(word[3], done), word[4].value, word[5].value));
  };
  const auto send = [&](size_t piece) {
    Words part = word;
    part[number == SYS_splice ? 4 : 3].value = static_cast<long>(piece);
    return answer(sys::dispatch(number, part[0], part[1], part[2], part[3], part[4], part[5]));
  };
  const auto write_rest = [&](size_t done) {
    return write(static_cast<const char*>(word[1]) + done, static_cast<size_t>(word[2]) - done, done);
  };
  const ssize_t result = number == SYS_splice                 ? splice_file(in, out, word[4], word[5], send)
                         : copies                             ? send_file(in, out, word[3], true, send)
                         : call.kind == syscalls::Kind::write ? write_all(out, word[2], true, write_rest)
                                                              : write_parts(out, word[1], word[2], write);
  return result >= 0 ? result : -errno;
}

Handled calls::copy_range(int in, off_t* in_offset, int out, off_t* out_offset, size_t size, unsigned flags) {
  before_use();
  if (!is_in_tier(in) && !is_in_tier(out)) return std::nullopt;
  const ssize_t copied = copy_into(in, out, size, [&](size_t piece) {
    const long result = sys::call(SYS_copy_file_range, in, in_offset, out, out_offset, piece, flags);
    return answer(result == -EXDEV ? copy_by_hand(in, in_offset, out, out_offset, piece) : result);
  });
  return copied >= 0 ? copied : -errno;
}

SEA_WRAP(ssize_t, copy_file_range,
         (int in, off_t* in_offset, int out, off_t* out_offset, size_t size, unsigned flags)) {
  return or_next<"copy_file_range", ssize_t>(calls::copy_range(in, in_offset, out, out_offset, size, flags), in,
                                             in_offset, out, out_offset, size, flags);
}

Handled calls::map(const Words& word) {
  const Fd original = before_mapping(*current_run(), word[4], word[5], word[1], word[2], word[3]);
  if (!original) return std::nullopt;
  return sys::dispatch(SYS_mmap, word[0], word[1], word[2], word[3], original.get(), word[5]);
}

SEA_WRAP(void*, mmap, (void* address, size_t size, int protection, int flags, int fd, off_t offset)) {
  view::Table* run = (flags & MAP_ANONYMOUS) == 0 ? current_run() : nullptr;
  const Fd original = run != nullptr ? before_mapping(*run, fd, offset, size, protection, flags) : Fd{};
  return next<"mmap", Map>()(address, size, protection, flags, original ? original.get() : fd, offset);
}
SEA_ALIAS(mmap64, mmap);

void calls::before_remapping(void* address, size_t old_size, size_t new_size, int flags) {
  if (view::Table* run = (flags & MREMAP_MAYMOVE) != 0 ? current_run() : nullptr)
    view::prepare_remapping(*run, address, old_size, new_size);
}

SEA_WRAP(void*, mremap, (void* address, size_t old_size, size_t new_size, int flags, ...)) {
  va_list rest;
  va_start(rest, flags);
  void* target = va_arg(rest, void*);
  va_end(rest);
  calls::before_remapping(address, old_size, new_size, flags);
  if ((flags & MREMAP_FIXED) == 0) target = nullptr;
  return next<"mremap", Remap>()(address, old_size, new_size, flags, target);
}

SEA_WRAP(int, ftruncate, (int fd, off_t size)) {
  before_use();
  view::Table* run = current_run();
  if (run == nullptr) return call_next<"ftruncate">(fd, size);
  view::prepare_resize(*run, fd, size);
  return static_cast<int>(view::truncate_descriptor(*run, fd, size, [&]() -> long {
    before_use();
    return call_next<"ftruncate">(fd, size);
  }));
}
SEA_ALIAS(ftruncate64, ftruncate);

}  // namespace sea::preload
