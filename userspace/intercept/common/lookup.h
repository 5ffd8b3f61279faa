// Finds the definitions that a preload library hides, by reading the loader's tables. dlsym takes the loader's lock,
// may allocate, and clears dlerror's text, so it cannot run inside an allocator's mutex, its mmap, or a signal handler.
#pragma once

namespace sea::preload {

// The first definition in a library after this one, or null.
void* find_next(const char* name);
// This library's own definition, or null.
void* find_own(const char* name);
// Whether that definition has no default version, so that dlsym goes past it to libc's. See symbols.h.
bool is_hidden_here(const char* name);
// The definition that the program itself exports, or null.
void* find_in_program(const char* name);
// As LD_PRELOAD named it.
const char* own_library();
// Call before reading the clock. Once a process has shown that it does so often, sys::clock uses the vDSO, whose pages
// cost faults that a short process would never earn back.
void note_clock_use();

}  // namespace sea::preload
