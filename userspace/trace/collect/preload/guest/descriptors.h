// Keeps the sums for each descriptor of a regular file. One that was inherited or duplicated is examined when it is
// first used, and gets sums of its own.
#pragma once

#include "trace/collect/preload/guest/member.h"

namespace sea::trace::preload {

// `outcome` is that of a call that opens, with its error in errno.
void note_open(const Outcome& outcome, At path, int flags, bool created);
// Ends the sums for the descriptors from `first` to `last`, which are about to be closed or replaced.
void settle(unsigned first, unsigned last = 0);
// The same, for one that may be some other file by now.
void forget(int fd);
long close_descriptor(Call call, int fd);
// `replaced` is negative if the kernel chooses the number.
long duplicate(Call call, int fd, int replaced = -1);
// Whether transfers on it are summed. The first examines it if need be, and the second does not.
bool is_file(int fd);
bool has_sums(int fd);
// Whether this is the first question about a descriptor that is known not to be a regular file's.
bool is_first_use_of_directory(int fd);

// The start of a transfer that names none.
inline constexpr int64_t kAtPosition = -1;
// The start of one that appends, whatever it names.
inline constexpr int64_t kAtEnd = -2;

enum class Way : uint8_t { read, write };

long transfer(Call call, Way way, int fd, int64_t start = kAtPosition);
// The offsets are null, or the kernel advances them.
long copy(Call call, int from, const int64_t* from_offset, int to, const int64_t* to_offset);
bool copies_between_files(unsigned request);
long control(Call call, int fd, unsigned request, Word argument);
long seek(Call call, int fd);
// Stops following the position, and asks the kernel from now on.
void distrust_position(int fd);
long map(Call call, uint64_t length, int protection, int flags, int fd, uint64_t offset);
long wait_for_lock(Call call, int fd);
long resize(Call call, int fd);
long other_call(Call call, int fd);

}  // namespace sea::trace::preload
