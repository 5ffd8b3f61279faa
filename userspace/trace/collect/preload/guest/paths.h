// Absolute paths, and the calls that are recorded by their path alone.
#pragma once

#include "trace/collect/preload/guest/member.h"
#include "trace/collect/preload/guest/scratch.h"

namespace sea::trace::preload {

// Each is false, and leaves `out` empty, if the path is too long or cannot be had.
bool path_of_descriptor(int fd, Scratch& out);
// For a path that the kernel gave. False unless the job knows it by another.
bool path_for_job(std::string_view real, Scratch& out);
bool make_absolute(At path, Scratch& out);
// The same without /proc, for a short path that has just been opened, has no link in it and never goes up.
bool make_canonical(At path, Scratch& out);

// These take the error from errno.
void note_path_call(const Outcome& outcome, PathCall::Kind kind, At path, At target = {});
long path_call(Call call, PathCall::Kind kind, At path, At target = {});
long change_directory(Call call, const char* path);

}  // namespace sea::trace::preload
