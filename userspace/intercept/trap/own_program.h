// /proc/self/exe of a program that sea-loader has loaded, where the kernel shows the loader.
#pragma once

#include "intercept/common/words.h"

namespace sea::trap {

// Given an address that is mapped from the program's file, and the path that it has now.
void set_own_program(uintptr_t address, const char* path);
// Makes a call that is about that link.
preload::Handled serve_own_program(long number, preload::Words word);

}  // namespace sea::trap
