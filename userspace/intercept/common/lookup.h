// Finds the definitions that a preload library hides, by reading the loader's tables. dlsym takes the loader's lock,
// may allocate, and clears dlerror's text, so it cannot run inside an allocator's mutex, its mmap, or a signal handler.
#pragma once

struct link_map;

namespace sea::preload {

// libc.so.6, or null.
const link_map* find_glibc();
bool is_first_defined_by_glibc(const char* name);
void* find_in(const link_map& library, const char* name);
// The first definition in a library after this one, or null.
void* find_next(const char* name);
// The same, of exactly this version.
void* find_next(const char* name, const char* version);
// Makes glibc's own table of symbols lead to this library's wrappers, for lookups that never come past this library.
// The functions here go on finding glibc's definitions. At most once.
bool redirect_glibc_symbols();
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
