// Where a variable of this process came from, however many wrapper scripts lie in between.
#pragma once

#include <sys/types.h>

#include <ctime>

namespace sea::run {

// The process that gave the variable its value: the nearest ancestor that was itself started without it.
pid_t process_that_set(const char* name);
// When that process started the first one that had the variable.
time_t time_when_set(const char* name);

}  // namespace sea::run
