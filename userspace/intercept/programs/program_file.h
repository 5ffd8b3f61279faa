// What a program's file and this process show about the ways in. It needs no run, so `sea trace` asks too.
#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <atomic>

#include "support/path.h"

namespace sea::view {

inline constexpr int kMostInterpreters = 5;  // as in the kernel

inline bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool is_glibc_loader(std::string_view name);
// What these start sees other mounts, or is started by a daemon.
bool is_container_runtime(std::string_view name);

enum class Linking : uint8_t {
  none,  // it is a script, or no program
  glibc,
  go_with_glibc,
  without_glibc,  // static, or with another C library
  foreign,        // for another processor, with a dynamic loader that is not there, or not to be read
};

struct Script {
  Text<256> interpreter;  // empty for any other file
  Text<256> interpreter_option;
  Text<512> dynamic_loader;  // which is to a program what an interpreter is to a script
};

struct ProgramFile {
  Linking linking = Linking::none;
  bool gains_privilege = false;
  bool can_load = false;         // it has no glibc, and sea-loader could take its place
  bool refuses_library = false;  // its dynamic loader is not glibc's
};
// Given the status of a regular file.
ProgramFile read_program_file(At path, const struct stat& status, Script& script);
// Whether a program's file shows that no preload library will see its calls: it is static, Go, set-uid or foreign.
bool is_beyond_preload(const char* path);
bool is_go_program(const char* path);

bool is_traced();
// Comes before this process installs a seccomp filter that could kill a child for starting the trap. The job shares
// `least`, the number of filters from which on it traps nothing.
void note_hindering_filter(std::atomic<uint32_t>& least);
// False under such a filter, or under a debugger, which would stop at each trapped call and would not find its program
// in sea-loader. It looks only for what the job is known to have.
bool allows_trap(bool has_debugger, uint32_t hindering_filters);

}  // namespace sea::view
