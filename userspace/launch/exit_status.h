#pragma once

namespace sea {

inline constexpr int kUsage = 2;
inline constexpr int kNotAllSaved = 74;  // EX_IOERR
inline constexpr int kCannotStart = 125;
inline constexpr int kCannotExecute = 126;
inline constexpr int kNotFound = 127;
inline constexpr int kKilledBy = 128;

}  // namespace sea
