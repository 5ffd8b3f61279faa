// A Bloom filter that processes share without a lock. It never forgets a key, and may claim one that it was not given.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace sea::view {

class KeyFilter {
 public:
  void add(uint64_t key) {
    if (!may_have(key)) words_[index(key)].fetch_or(bits(key));
  }
  [[nodiscard]] bool may_have(uint64_t key) const { return (words_[index(key)].load() & bits(key)) == bits(key); }

 private:
  static constexpr int kIndexBits = 12;

  static uint64_t mix(uint64_t key) { return key * 0x9e3779b97f4a7c15; }
  static size_t index(uint64_t key) { return mix(key) >> (64 - kIndexBits); }
  static uint64_t bits(uint64_t key) {
    const auto bit = [&](int shift) { return uint64_t{1} << (mix(key) >> shift & 63); };
    return bit(46) | bit(40) | bit(34);
  }

  std::array<std::atomic<uint64_t>, 1 << kIndexBits> words_;
};

}  // namespace sea::view
