// Where the directories of this thread's last path led. A job's next path is mostly in the same directory.
#pragma once

#include <atomic>
#include <utility>

#include "view/resolve/metadata_cache.h"

namespace sea::view {

// For keys that never leave the process. Unlike hash_bytes(), it takes a word at a time.
inline uint64_t hash_path(std::string_view path) {
  const auto mix = [](uint64_t hash, uint64_t word) {
    const __uint128_t product = __uint128_t{hash ^ word ^ 0xa0761d6478bd642f} * 0x9e3779b97f4a7c15;
    return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
  };
  uint64_t hash = path.size() * 0xe7037ed1a0b428db;
  uint64_t word = 0;
  for (; path.size() >= sizeof word; path = after(path, sizeof word)) {
    std::memcpy(&word, path.data(), sizeof word);
    hash = mix(hash, word);
  }
  word = 0;
  for (const char byte : path) word = word << 8 | static_cast<unsigned char>(byte);
  return mix(hash, word);
}

// What a walk knows once it is in a directory of the view.
struct Waypoint {
  Handle<Entry> directory;
  Handle<Entry> first_dirty;
  bool kernel_agrees = false;
  bool through_mount = false;
  bool by_base_path = false;

  bool operator==(const Waypoint&) const = default;
};

// A way, and the moment at which it is walked. It holds only while nothing at all changes in the table, so it need not
// know what a walk depends on. And only for 8 ms, which is all that it can add to the age of what is known of the base.
class Shortcut {
 public:
  constexpr Shortcut() = default;
  // With no directory in `start`, the way starts at the root.
  Shortcut(const Table& table, Nanoseconds now, const Waypoint& start, std::string_view way)
      : way_{hash_path(way)},
        run_{table.settings().run_id},
        period_{now >> 23},
        // If a transaction is writing, the walk waits for it, and so leaves a number that does not come again.
        sequence_{table.header().sequence.load(std::memory_order_acquire)},
        outside_changes_{table.header().outside_changes},
        root_count_{table.settings().root_count},
        start_{start} {}

  bool operator==(const Shortcut&) const = default;
  // Calls `arrive` with the way's end. False if that is not known.
  template <class Arrive>
  bool take(const Arrive& arrive) const {
    return with_last([&](const Shortcut& last, const Waypoint& end) { return last == *this && (arrive(end), true); });
  }
  void remember(const Waypoint& found) const {
    with_last([&](Shortcut& last, Waypoint& end) { return last = *this, end = found, true; });
  }

 private:
  template <class Use>
  static bool with_last(const Use& use);

  uint64_t way_ = 0;
  uint64_t run_ = 0;
  Nanoseconds period_ = 0;
  uint32_t sequence_ = 0;
  uint32_t outside_changes_ = 0;
  uint32_t root_count_ = 0;
  Waypoint start_;
};

struct LastWay {
  Shortcut shortcut;
  Waypoint end;
  bool is_in_use = false;  // by the code that a signal handler has interrupted
};
inline constinit thread_local LastWay last_way;

template <class Use>
bool Shortcut::with_last(const Use& use) {
  if (std::exchange(last_way.is_in_use, true)) return false;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const bool result = use(last_way.shortcut, last_way.end);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  last_way.is_in_use = false;
  return result;
}

}  // namespace sea::view
