// The memory that `sea trace` shares with the job's processes. No step takes a lock, so a process may be killed,
// stopped or interrupted anywhere:
//  1. A writer claims blocks, fills in a message, and publishes it with one compare-and-swap. Until then nobody
//     else knows of it, and a writer that never gets there only wastes its blocks.
//  2. The order of publication is the order of the trace.
//  3. The sums for an open file stay here while they grow, so they outlive their process. They never share memory
//     with messages: a thread that adds to them too late can spoil a figure, but nothing else.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <climits>
#include <new>
#include <string_view>

#include "support/path.h"
#include "trace/format/events.h"

namespace sea::trace::preload {

// Its value is the id of a System V segment, a colon, and the channel's token in hexadecimal.
inline constexpr const char* kTraceVariable = "SEA_TRACE";

inline constexpr uint32_t kGroupSize = 64;
inline constexpr uint32_t kGroups = 512;
inline constexpr uint32_t kCapacity = kGroups * kGroupSize;
inline constexpr uint32_t kNoRoom = UINT32_MAX;

// Which places are taken, of blocks and of slots. They alternate, so that the first of both kinds share a page.
struct Occupancy {
  std::array<std::atomic<uint32_t>, 2> first_to_try;
  std::array<std::array<std::atomic<uint64_t>, 2>, kGroups> taken;
};

// Hands out runs of places within a group. Low ones come first, since each page costs each process a fault.
class Places {
 public:
  Places(Occupancy& occupancy, size_t kind) : occupancy_{occupancy}, kind_{kind} {}

  uint32_t claim(uint32_t count) {
    const uint32_t start = first_to_try().load(std::memory_order_relaxed);  // only a hint
    for (uint32_t step = 0; step < kGroups; ++step) {
      const uint32_t group = (start + step) % kGroups;
      for (uint64_t taken = taken_in(group);;) {
        uint64_t starts = ~taken;
        for (uint32_t length = 1; length < count; ++length) starts &= starts >> 1;
        if (starts == 0) break;
        const uint32_t place = group * kGroupSize + std::countr_zero(starts);
        if (!taken_in(group).compare_exchange_weak(taken, taken | bits(place, count))) continue;
        if (step > 0) first_to_try().store(group, std::memory_order_relaxed);
        return place;
      }
    }
    return kNoRoom;
  }
  void give_back(uint32_t place, uint32_t count) { taken_in(place / kGroupSize) &= ~bits(place, count); }
  void rewind() { first_to_try().store(0, std::memory_order_relaxed); }

 private:
  static uint64_t bits(uint32_t place, uint32_t count) {
    return ~uint64_t{0} >> (kGroupSize - count) << place % kGroupSize;
  }

  std::atomic<uint32_t>& first_to_try() { return occupancy_.first_to_try[kind_]; }
  std::atomic<uint64_t>& taken_in(uint32_t group) { return occupancy_.taken[group][kind_]; }

  Occupancy& occupancy_;
  size_t kind_;
};

// The latest of some keys, which spare the job's processes from finding out again what one of them has.
class RecentKeys {
 public:
  [[nodiscard]] bool has(uint64_t key) const { return key != 0 && keys_[key % keys_.size()] == key; }
  void add(uint64_t key) { keys_[key % keys_.size()] = key; }

 private:
  std::array<std::atomic<uint64_t>, 128> keys_;
};

inline uint64_t key_of(const std::array<uint64_t, 4>& facts) {
  return hash_bytes({reinterpret_cast<const char*>(facts.data()), sizeof facts}, 0);
}

// Names the sums of one descriptor, and goes stale when the collector takes them back.
struct Ticket {
  uint32_t place = kNoRoom;
  uint32_t serial = 0;
};

// Each figure stands alone, and the message that ends its use publishes it, so no order is needed among them.
class Figure {
 public:
  [[nodiscard]] uint64_t get() const { return value_.load(std::memory_order_relaxed); }
  void set(uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  // Returns what it was.
  uint64_t add(uint64_t more) { return value_.fetch_add(more, std::memory_order_relaxed); }
  void raise_to(uint64_t value) {
    for (uint64_t old = get(); old < value && !value_.compare_exchange_weak(old, value, std::memory_order_relaxed);) {
    }
  }

 private:
  std::atomic<uint64_t> value_{0};
};

// What becomes a Use.
struct Sums {
  struct Direction {
    Figure bytes, calls, tiny_calls, jumps, time;
  };
  // Both figures only rise, so threads that widen it at once lose nothing. All zeros is empty.
  struct Extent {
    Figure inverted_start, end;
    [[nodiscard]] Range range() const { return {~inverted_start.get(), end.get()}; }
  };

  Figure first_time, last_time;
  Direction read, written;
  Figure mapped_to_read, mapped_to_write, other_calls, other_time, lock_wait, size, allocated;
  Figure reported_size, reported_filled;  // in the last `grew`
  Figure last_end;
  Figure position;       // of the descriptor, while no other can move it
  Figure private_until;  // that is, while the process's count of sharings stays below this
  Figure extents_used;
  std::array<Extent, 8> extents;
};

struct Usage {
  Nanoseconds user_time = 0;
  Nanoseconds system_time = 0;
  uint64_t peak_memory = 0;
};

// Two texts follow it. A program's are its path and its arguments, each of which ends in a null byte.
struct Message {
  enum Kind : uint8_t {
    opened,       // value: Open's flags; texts: the kernel's path, and the job's if a run gives it another
    closed,       // the sums of `ticket` are complete
    grew,         // a Growth of the file of `ticket`
    path_call,    // value: the error
    forked,       // duration: its wait for a core so far, if that may have been long
    executing,    // a program; value: whether its input is a pipe
    exec_failed,  //
    spawned,      // as `executing`, for the child `subject`
    started,      // as `executing`, from inside the new program
    unseen,       // the program goes on with calls that will not be recorded
    thread,       // `subject` has waited for a core for `duration` in all
    mutex_wait,   // `duration` more
    exited,       // value: the status; also as `thread`, unless `subject` is 0
    reaped,       // value: the status of the child `subject`, whose usage includes its own children's
  };
  Kind kind;
  PathCall::Kind call = PathCall::look_up;
  Nanoseconds time = 0;
  Nanoseconds duration = 0;
  uint32_t value = 0;
  uint32_t subject = 0;
  Ticket ticket{};
  Inode inode{};
  uint64_t size = 0;
  uint64_t allocated = 0;  // these three are for `grew`
  uint64_t written = 0;
  uint64_t mapped_to_write = 0;
  uint64_t path_key = 0;     // for `opened`: under which to remember its path or, if it has none, to find it
  bool never_slept = false;  // for `exited`: so it waited for a core whenever it did not run
  Usage usage{};
  // Filled in as it is sent.
  uint32_t process = 0;
  uint32_t parent = 0;
  uint32_t previous = kNoRoom;
  std::array<uint16_t, 2> text_sizes{};
};

using Texts = std::array<std::string_view, 2>;

inline constexpr size_t kBlockSize = 256;

constexpr uint32_t blocks_for(const Message& message) {
  return static_cast<uint32_t>((sizeof message + message.text_sizes[0] + message.text_sizes[1] - 1) / kBlockSize + 1);
}

// Starts as zeros, but for `token`, `newest` and the paths. What every process uses comes first, on one page.
struct Channel {
  struct Slot {
    std::atomic<uint32_t> serial;
    Sums sums;
  };
  struct Group {
    alignas(kBlockSize) std::array<char, kGroupSize * kBlockSize> blocks;
    std::array<Slot, kGroupSize> slots;
  };

  uint64_t token;
  std::atomic<uint32_t> newest;      // of the published messages, which `previous` links
  std::atomic<uint32_t> files_held;  // slots that reading the messages will not free
  std::atomic<Nanoseconds> read_at;  // when the collector last showed life
  std::atomic<uint64_t> lost;
  std::atomic<bool> over;
  bool is_in_run;                  // the trace is that of `sea run --trace`
  std::atomic<bool> has_debugger;  // these two are for view::allows_trap
  std::atomic<uint32_t> hindering_filters;
  bool traps;
  RecentKeys plain_programs;  // which need no loader
  RecentKeys known_paths;     // see Message::path_key
  Occupancy occupancy;
  std::array<char, PATH_MAX> loader;   // if it `traps`
  std::array<char, PATH_MAX> library;  // for the loader, whose programs may start others that need it
  std::array<Group, kGroups> groups;

  Places blocks() { return {occupancy, 0}; }
  Places slots() { return {occupancy, 1}; }
  char* block(uint32_t place) { return &groups[place / kGroupSize].blocks[place % kGroupSize * kBlockSize]; }
  Slot& slot(uint32_t place) { return groups[place / kGroupSize].slots[place % kGroupSize]; }

  // `claim` gives the place of a number of blocks. False if it finds no room.
  template <class Claim>
  bool publish(Message message, const Texts& texts, const Claim& claim) {
    message.text_sizes = {static_cast<uint16_t>(texts[0].size()), static_cast<uint16_t>(texts[1].size())};
    const uint32_t place = claim(blocks_for(message));
    if (place == kNoRoom) return false;
    char* text = block(place) + sizeof message;
    for (const std::string_view each : texts) text = std::copy(each.begin(), each.end(), text);
    Message& placed = *new (block(place)) Message{message};
    uint32_t before = newest;
    do {
      placed.previous = before;
    } while (!newest.compare_exchange_weak(before, place));
    return true;
  }
};

}  // namespace sea::trace::preload
