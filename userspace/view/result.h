// What a step of the view comes to: the answer for the job, or the detour that the call must take first.
#pragma once

#include <cstdint>

namespace sea::view {

enum class Detour : uint8_t { none, retry, recheck, table_full, tier_full, use_base };

class Result {
 public:
  // `answer` is as the kernel gives it: a value, or minus an error number.
  constexpr Result(long answer = 0) : answer_{answer} {}  // NOLINT(google-explicit-constructor)
  constexpr explicit Result(Detour detour) : detour_{detour} {}

  constexpr bool operator==(const Result&) const = default;
  // True for anything but a plain zero, as with an error number.
  constexpr explicit operator bool() const { return *this != Result{}; }
  [[nodiscard]] constexpr bool succeeded() const { return detour_ == Detour::none && answer_ >= 0; }
  // For a caller that takes no detours.
  [[nodiscard]] constexpr long answer_or(long instead) const { return detour_ == Detour::none ? answer_ : instead; }

 private:
  long answer_ = 0;
  Detour detour_ = Detour::none;
};

inline constexpr Result kRetry{Detour::retry};           // resolve the path again, since another thread has changed it
inline constexpr Result kRecheck{Detour::recheck};       // the same, and ask the base, which is not as we thought
inline constexpr Result kTableFull{Detour::table_full};  // the same, once the table has more room
inline constexpr Result kTierFull{Detour::tier_full};    // try again once the mover has made room
inline constexpr Result kUseBase{Detour::use_base};      // no tier can serve this call

}  // namespace sea::view
