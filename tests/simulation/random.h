// The source of every choice in a schedule. The standard distributions differ between libraries, so a seed would not
// replay elsewhere with them.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace sea::simulation {

class Random {
 public:
  explicit Random(uint64_t seed) : state_{seed} { state_ = next(); }

  // SplitMix64.
  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }
  uint32_t below(uint64_t bound) { return static_cast<uint32_t>((next() >> 32) * bound >> 32); }
  // Never, if `times` is 0.
  bool one_in(uint32_t times) { return times != 0 && below(times) == 0; }
  template <class Value>
  Value pick(std::initializer_list<Value> values) {
    return values.begin()[below(values.size())];
  }
  // Each of the ten powers of two below `longest` is as likely as the next.
  int64_t duration(int64_t longest) {
    const int64_t scale = longest >> below(10);
    return scale - scale * below(512) / 1024;
  }

 private:
  uint64_t state_;
};

}  // namespace sea::simulation
