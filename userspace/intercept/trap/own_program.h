// /proc/self/exe of a program that sea-loader has loaded, where the kernel shows the loader.
#pragma once

#include "intercept/libc/membership.h"

namespace sea::trap {

void set_own_program(const char* path);
// Makes a call that is about that link.
preload::Handled serve_own_program(long number, preload::Words word);

}  // namespace sea::trap
