#include "trace/collect/preload/guest/descriptors.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "bpf/shared.h"
#include "trace/collect/preload/guest/paths.h"

namespace sea::trace::preload {
namespace {

// An entry in the table of descriptors is one of these, or a ticket.
constexpr uint64_t kUnexamined = 0;
constexpr uint64_t kIgnored = 1;
constexpr uint32_t kFirstPlace = 2;

uint64_t entry_for(Ticket ticket) { return uint64_t{ticket.serial} << 32 | (ticket.place + kFirstPlace); }
Ticket ticket_in(uint64_t entry) {
  return {static_cast<uint32_t>(entry) - kFirstPlace, static_cast<uint32_t>(entry >> 32)};
}

bool is_in_table(int fd) { return static_cast<unsigned>(fd) < kMostDescriptors; }

uint64_t entry_of(int fd) { return is_in_table(fd) ? process_state().descriptors[fd].load() : kIgnored; }

Sums* sums_in(uint64_t entry) {
  if (entry <= kIgnored) return nullptr;
  const Ticket ticket = ticket_in(entry);
  Channel::Slot& slot = channel().slot(ticket.place);
  return slot.serial == ticket.serial ? &slot.sums : nullptr;
}

void release(uint64_t entry) {
  if (entry > kIgnored) send({.kind = Message::closed, .time = now(), .ticket = ticket_in(entry)});
}

void make_room_for(int fd) {
  std::atomic<unsigned>& end = process_state().descriptors_end;
  for (unsigned old = end; old <= static_cast<unsigned>(fd) && !end.compare_exchange_weak(old, fd + 1);) {
  }
}

struct Description : stat {
  Nanoseconds born = 0;  // if the file system says
};

// Takes what the kernel has cached: fstat would have NFS write the file out, and Lustre ask its servers.
bool describe(int fd, Description& out) {
  struct statx cached {};
  const long result =
      sys::call(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
                STATX_TYPE | STATX_NLINK | STATX_INO | STATX_SIZE | STATX_BLOCKS | STATX_BTIME, &cached);
  if (result != 0) return result != -EBADF && sys::fstat(fd, out) == 0;
  out.st_mode = cached.stx_mode;
  out.st_nlink = cached.stx_nlink;
  out.st_dev = makedev(cached.stx_dev_major, cached.stx_dev_minor);
  out.st_ino = cached.stx_ino;
  out.st_size = static_cast<off_t>(cached.stx_size);
  out.st_blocks = static_cast<blkcnt_t>(cached.stx_blocks);
  if ((cached.stx_mask & STATX_BTIME) != 0) out.born = cached.stx_btime.tv_sec * kSecond + cached.stx_btime.tv_nsec;
  return true;
}

void update_size(Sums& sums, int fd) {
  Description status{};
  if (!describe(fd, status)) return;
  sums.size.set(status.st_size);
  sums.allocated.set(status.st_blocks * S_BLKSIZE);
}

// The sums come only when the file is closed, and do not say when it grew. `next` is when the next call on it began.
void report_growth(Sums& sums, uint64_t entry, Nanoseconds next) {
  const uint64_t written = sums.written.bytes.get() + sums.mapped_to_write.get();
  if (written == 0 && sums.other_calls.get() == 0) return;
  const uint64_t size = sums.size.get();
  const uint64_t last = sums.last_time.get();
  const Progress progress{size,
                          std::min(size, written),
                          sums.reported_size.get(),
                          sums.reported_filled.get(),
                          last - sums.first_time.get(),
                          std::max<uint64_t>(next, last) - last};
  if (is_worth_reporting(&progress) == 0) return;
  sums.reported_size.set(size);
  sums.reported_filled.set(progress.filled);
  send({.kind = Message::grew,
        .time = static_cast<Nanoseconds>(last),
        .ticket = ticket_in(entry),
        .size = size,
        .allocated = sums.allocated.get(),
        .written = sums.written.bytes.get(),
        .mapped_to_write = sums.mapped_to_write.get()});
}

uint32_t event_flags(int flags) {
  const int access = flags & O_ACCMODE;
  return (access != O_WRONLY ? uint32_t{Open::reads} : 0) | (access != O_RDONLY ? uint32_t{Open::writes} : 0) |
         ((flags & O_TRUNC) != 0 ? uint32_t{Open::truncates} : 0) |
         ((flags & O_APPEND) != 0 ? uint32_t{Open::appends} : 0);
}

// A process's first look into /proc is dear, and later ones are cheap. So its first few files go by the path that it
// gave, or by the one under which the collector knows them, as it knows those that a shell has just redirected to.
// `out` is empty for the latter.
bool find_path(int fd, const Description& status, At given, Message& open, Scratch& out) {
  constexpr uint32_t kFewFiles = 8;
  std::atomic<uint32_t>& count = process_state().files_opened;
  if (count < kFewFiles && status.st_nlink > 0 && (open.value & Open::unnamed) == 0 && !is_beside_run()) {
    ++count;
    // An inode's number alone may be a deleted file's.
    if (status.born != 0) open.path_key = key_of({status.st_dev, status.st_ino, static_cast<uint64_t>(status.born)});
    if ((open.value & Open::inherited) != 0 && channel().known_paths.has(open.path_key)) return true;
    if (make_canonical(given, out)) return true;
  }
  return path_of_descriptor(fd, out) || make_absolute(given, out);
}

bool send_open(const Message& open, const Texts& paths) {
  if (!send(open, paths)) return false;
  if (open.path_key != 0) channel().known_paths.add(open.path_key);
  return true;
}

// Sends the Open of a regular file, and returns its entry.
uint64_t announce(int fd, const Description& status, Message open, At given, bool keeps_sums) {
  constexpr std::string_view kDeleted = " (deleted)";
  Scratch path;
  if (!find_path(fd, status, given, open, path)) return ++channel().lost, kIgnored;
  const std::string_view name = path.view();
  if (is_within(name, "/proc") || is_within(name, "/sys") || starts_with(name, "/memfd:")) return kIgnored;
  if (status.st_nlink == 0 || (open.value & Open::unnamed) != 0) {
    open.value |= Open::unnamed;
    if (name.ends_with(kDeleted)) path.cut_to(name.size() - kDeleted.size());
  }
  open.inode = {status.st_dev, status.st_ino};
  open.size = status.st_size;
  // A file that has no name in its tier goes by the one that the job gave.
  Scratch shown;
  if (channel().is_in_run && !path_for_job(path.view(), shown)) make_absolute(given, shown);
  const uint32_t place = keeps_sums ? claim_slot() : kNoRoom;
  if (place == kNoRoom) return send_open(open, {path.view(), shown.view()}), kIgnored;
  Channel::Slot& slot = channel().slot(place);
  Sums& sums = *new (&slot.sums) Sums;
  sums.size.set(open.size);
  sums.reported_size.set(open.size);
  if ((open.value & (Open::inherited | Open::appends)) == 0) sums.private_until.set(process_state().sharings + 1);
  open.ticket = {place, slot.serial};
  if (send_open(open, {path.view(), shown.view()})) return entry_for(open.ticket);
  channel().slots().give_back(place, 1);
  return kIgnored;
}

[[gnu::noinline]] Sums* examine(int fd, uint64_t old_entry) {
  Description status{};
  if (!owns_state() || !describe(fd, status)) return nullptr;
  uint64_t entry = kIgnored;
  if (S_ISREG(status.st_mode)) {
    const uint32_t flags = Open::inherited | event_flags(sys::fcntl(fd, F_GETFL));
    entry = announce(fd, status, {.kind = Message::opened, .time = now(), .value = flags}, {}, true);
  }
  make_room_for(fd);
  if (process_state().descriptors[fd].compare_exchange_strong(old_entry, entry)) return sums_in(entry);
  release(entry);  // another thread was quicker
  return sums_in(old_entry);
}

// Null unless the descriptor is a regular file's.
Sums* sums_for(int fd) {
  const uint64_t entry = entry_of(fd);
  if (entry == kIgnored) return nullptr;
  Sums* sums = sums_in(entry);
  return sums != nullptr ? sums : examine(fd, entry);
}

// The same, to add a call that has just been made.
Sums* sums_for(int fd, const Outcome& outcome) {
  Sums* sums = sums_for(fd);
  if (sums != nullptr) report_growth(*sums, entry_of(fd), outcome.start);
  return sums;
}

// Takes a descriptor out of the table while it is still open. The caller releases the entry.
uint64_t withdraw(int fd) {
  if (entry_of(fd) == kUnexamined || !is_in_table(fd) || !owns_state()) return kUnexamined;
  const uint64_t entry = process_state().descriptors[fd].exchange(kUnexamined);
  if (Sums* sums = sums_in(entry); sums != nullptr && sums->first_time.get() != 0) {
    report_growth(*sums, entry, now());
    update_size(*sums, fd);
  }
  return entry;
}

// Ends the recording of any call on a file.
void note_time(Sums& sums, int fd, const Outcome& outcome) {
  if (sums.first_time.get() == 0) sums.first_time.set(outcome.start);
  sums.last_time.set(outcome.start + outcome.duration);
  // stdio writes its buffers out after the last exit handler, and then no close follows.
  if (process_state().exiting) release(withdraw(fd));
}

// Past the last extent, the nearest is widened.
void note_range(Sums& sums, uint64_t start, uint64_t end) {
  if (start >= end) return;
  const size_t used = std::min<size_t>(sums.extents_used.get(), sums.extents.size());
  size_t nearest = 0;
  uint64_t least_gap = UINT64_MAX;
  for (size_t index = 0; index < used && least_gap > 0; ++index) {
    const Range range = sums.extents[index].range();
    const uint64_t gap = start > range.end ? start - range.end : range.start > end ? range.start - end : 0;
    if (gap < least_gap) nearest = index, least_gap = gap;
  }
  if (least_gap > 0 && used < sums.extents.size()) nearest = sums.extents_used.add(1) % sums.extents.size();
  sums.extents[nearest].inverted_start.raise_to(~start);
  sums.extents[nearest].end.raise_to(end);
}

// Where a transfer at the descriptor's position began. It has been made already.
uint64_t start_at_position(Sums& sums, int fd, uint64_t bytes) {
  if (process_state().sharings < sums.private_until.get()) return sums.position.add(bytes);
  return std::max(sys::seek(fd, 0, SEEK_CUR) - static_cast<long>(bytes), 0L);
}

void note_transfer(Sums& sums, Way way, int fd, int64_t given_start, const Outcome& outcome) {
  if (outcome.result < 0) return;
  const uint64_t bytes = outcome.result;
  if (given_start == kAtEnd) sums.private_until.set(0);
  const uint64_t start = given_start >= 0        ? given_start
                         : given_start == kAtEnd ? sums.size.get()
                                                 : start_at_position(sums, fd, bytes);
  Sums::Direction& direction = way == Way::read ? sums.read : sums.written;
  if (sums.read.calls.get() + sums.written.calls.get() > 0 && start != sums.last_end.get()) direction.jumps.add(1);
  sums.last_end.set(start + bytes);
  direction.calls.add(1);
  direction.bytes.add(bytes);
  direction.time.add(outcome.duration);
  if (bytes < kTinyCall) direction.tiny_calls.add(1);
  if (bytes > 0) sums.size.raise_to(start + bytes);
  if (way == Way::read) note_range(sums, start, start + bytes);
  note_time(sums, fd, outcome);
}

struct End {
  int fd;
  int64_t start;
};

// The two files share the call's time.
void note_copy(End from, End to, Outcome outcome) {
  Sums* source = sums_for(from.fd, outcome);
  Sums* target = sums_for(to.fd, outcome);
  if (source != nullptr && target != nullptr) outcome.duration /= 2;
  if (source != nullptr) note_transfer(*source, Way::read, from.fd, from.start, outcome);
  if (target != nullptr) note_transfer(*target, Way::write, to.fd, to.start, outcome);
}

// `note` gets the sums as they are after the call, since the descriptor may be closed while the call waits.
template <class Note>
long on_file(Call call, int fd, const Note& note) {
  if (entry_of(fd) == kIgnored) return call();
  const Outcome outcome = timed(call);
  if (Sums* sums = sums_for(fd, outcome)) note(*sums, outcome);
  return outcome.result;
}

void note_other(Sums& sums, int fd, const Outcome& outcome) {
  sums.other_calls.add(1);
  sums.other_time.add(outcome.duration);
  note_time(sums, fd, outcome);
}

}  // namespace

void note_open(const Outcome& outcome, At path, int flags, bool created) {
  const int fd = static_cast<int>(outcome.result);
  Description status{};
  if (fd < 0 || (flags & O_PATH) != 0 || !describe(fd, status) || !S_ISREG(status.st_mode)) {
    forget(fd);
    return note_path_call(outcome, PathCall::look_up, path);
  }
  const bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
  const Message open{.kind = Message::opened,
                     .time = outcome.start,
                     .duration = outcome.duration,
                     .value = event_flags(flags) | (created || unnamed ? uint32_t{Open::created} : 0) |
                              (unnamed ? uint32_t{Open::unnamed} : 0)};
  if (!is_in_table(fd)) ++channel().lost;
  const bool keeps_sums = is_in_table(fd) && owns_state();
  const uint64_t entry = announce(fd, status, open, path, keeps_sums);
  if (!keeps_sums) return;
  make_room_for(fd);
  release(process_state().descriptors[fd].exchange(entry));
}

void settle(unsigned first, unsigned last) {
  last = std::max(first, last);
  for (unsigned fd = first; fd <= last && fd < process_state().descriptors_end; ++fd)
    release(withdraw(static_cast<int>(fd)));
}

void forget(int fd) {
  if (is_in_table(fd) && entry_of(fd) != kUnexamined && owns_state())
    release(process_state().descriptors[fd].exchange(kUnexamined));
}

// On a network file system, this is where the writes are waited for.
long close_descriptor(Call call, int fd) {
  const uint64_t entry = withdraw(fd);
  if (entry <= kIgnored) return call();
  const Outcome outcome = timed(call);
  if (Sums* sums = sums_in(entry); sums != nullptr && sums->first_time.get() != 0) {
    sums->other_time.add(outcome.duration);
    sums->last_time.set(outcome.start + outcome.duration);
  }
  release(entry);
  return outcome.result;
}

long duplicate(Call call, int fd, int replaced) {
  if (fd == replaced) return call();
  distrust_position(fd);
  const long result = close_descriptor(call, replaced);
  forget(static_cast<int>(result));
  return result;
}

bool is_file(int fd) { return sums_for(fd) != nullptr; }
bool has_sums(int fd) { return entry_of(fd) > kIgnored; }

bool is_first_use_of_directory(int fd) {
  if (entry_of(fd) == kIgnored || !owns_state()) return false;
  make_room_for(fd);
  release(process_state().descriptors[fd].exchange(kIgnored));
  return true;
}

long transfer(Call call, Way way, int fd, int64_t start) {
  return on_file(call, fd, [&](Sums& sums, const Outcome& outcome) { note_transfer(sums, way, fd, start, outcome); });
}

long copy(Call call, int from, const int64_t* from_offset, int to, const int64_t* to_offset) {
  const Outcome outcome = timed(call);
  const auto start = [&](const int64_t* offset) { return offset != nullptr ? *offset - outcome.result : kAtPosition; };
  if (outcome.result >= 0) note_copy({from, start(from_offset)}, {to, start(to_offset)}, outcome);
  return outcome.result;
}

bool copies_between_files(unsigned request) { return request == FICLONE || request == FICLONERANGE; }

long control(Call call, int fd, unsigned request, Word argument) {
  if (!copies_between_files(request)) return call();
  Outcome outcome = timed(call);
  if (outcome.result != 0) return outcome.result;
  const file_clone_range* given = argument;
  const file_clone_range range = request == FICLONE ? file_clone_range{static_cast<int>(argument)} : *given;
  const auto source = static_cast<int>(range.src_fd);
  Description status{};
  describe(source, status);
  // A length of zero reaches to the end.
  outcome.result = static_cast<long>(range.src_length != 0 ? range.src_length : status.st_size - range.src_offset);
  note_copy({source, static_cast<int64_t>(range.src_offset)}, {fd, static_cast<int64_t>(range.dest_offset)}, outcome);
  return 0;
}

long seek(Call call, int fd) {
  const long position = call();
  if (Sums* sums = sums_in(entry_of(fd)); sums != nullptr && position >= 0) sums->position.set(position);
  return position;
}

void distrust_position(int fd) {
  if (Sums* sums = sums_in(entry_of(fd))) sums->private_until.set(0);
}

long map(Call call, uint64_t length, int protection, int flags, int fd, uint64_t offset) {
  return on_file(call, fd, [&](Sums& sums, const Outcome& outcome) {
    if (outcome.result == -1) return;
    update_size(sums, fd);
    const uint64_t bytes = std::min(length, sums.size.get() - std::min(offset, sums.size.get()));
    const bool writes = (protection & PROT_WRITE) != 0 && (flags & MAP_TYPE) != MAP_PRIVATE;
    (writes ? sums.mapped_to_write : sums.mapped_to_read).add(bytes);
    note_range(sums, offset, offset + bytes);
    note_other(sums, fd, outcome);
  });
}

long wait_for_lock(Call call, int fd) {
  return on_file(call, fd, [&](Sums& sums, const Outcome& outcome) {
    sums.lock_wait.add(outcome.duration);
    note_time(sums, fd, outcome);
  });
}

long resize(Call call, int fd) {
  return on_file(call, fd, [&](Sums& sums, const Outcome& outcome) {
    update_size(sums, fd);
    note_other(sums, fd, outcome);
  });
}

long other_call(Call call, int fd) {
  return on_file(call, fd, [&](Sums& sums, const Outcome& outcome) { note_other(sums, fd, outcome); });
}

}  // namespace sea::trace::preload
