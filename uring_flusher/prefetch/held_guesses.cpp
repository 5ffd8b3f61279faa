#include "uring_flusher/prefetch/held_guesses.h"

#include <map>

#include "policies/schedule/space_limits.h"

namespace sea::mover {

uint32_t HeldGuesses::suffix_of(Handle<Entry> entry) const {
  const Placed placed = read_entry(table_, entry).value_or(Placed{});
  return static_cast<uint32_t>(hash_bytes(sea::suffix_of(placed.name), 0));
}

bool HeldGuesses::hold(const FetchRequest& guess, int64_t size) {
  constexpr size_t kMostHeld = 256;
  const uint32_t suffix = suffix_of(guess.entry);
  if (size <= schedule::kLargestBlindGuess || read_whole_.contains(suffix)) return false;
  std::deque<FetchRequest>& held = held_[suffix];
  held.push_back(guess);
  if (held.size() > kMostHeld) held.pop_front();
  return true;
}

std::vector<FetchRequest> HeldGuesses::release_after(Handle<Entry> entry) {
  const uint32_t suffix = suffix_of(entry);
  read_whole_.insert(suffix);
  const auto held = held_.extract(suffix);
  if (!held) return {};
  // They were held as the base answered, and the job goes by name.
  std::map<std::string, FetchRequest> unread;
  for (const FetchRequest& guess : held.mapped()) {
    const std::optional<Placed> placed = read_entry(table_, guess.entry);
    if (placed && !placed->entry.was_read) unread.emplace(path_of(table_, guess.entry), guess);
  }
  std::vector<FetchRequest> released;
  released.reserve(unread.size());
  for (const auto& [path, guess] : unread) released.push_back(guess);
  return released;
}

}  // namespace sea::mover
