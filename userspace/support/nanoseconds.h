#pragma once

#include <cstdint>
#include <ctime>

namespace sea {

using Nanoseconds = int64_t;
inline constexpr Nanoseconds kMillisecond = 1'000'000;
inline constexpr Nanoseconds kSecond = 1'000'000'000;

// Saturates, since a file's time may be any year at all.
constexpr Nanoseconds to_nanoseconds(const timespec& time) {
  constexpr time_t kLimit = INT64_MAX / kSecond - 1;
  return (time.tv_sec > kLimit ? kLimit : time.tv_sec < -kLimit ? -kLimit : time.tv_sec) * kSecond + time.tv_nsec;
}
constexpr timespec to_timespec(Nanoseconds time) {
  const Nanoseconds rest = (time % kSecond + kSecond) % kSecond;
  return {(time - rest) / kSecond, rest};
}

}  // namespace sea
