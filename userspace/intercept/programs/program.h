// Gets the base ready for a program that this process is about to become.
#pragma once

#include "table/table.h"
#include "view/pass_through.h"

namespace sea::view {

inline constexpr int kMostInterpreters = 5;  // as in the kernel

struct Program {
  int error = 0;
  bool is_unintercepted =
      false;  // it, or what it starts elsewhere, will go to the base without passing through the view
  bool works_elsewhere = false;
  bool is_loader = false;
  bool needs_loader = false;  // Sea's own, since it will not load the preload library
  bool is_plain = false;      // it needs nothing of Sea, whatever its arguments
  Text<256> interpreter;      // for a script
  Text<256> interpreter_option;
};
// What the kernel finds at `path`.
Program examine_program(const Table& table, const char* path, char* const* arguments);
// Whether a program's file shows that no preload library will see its calls: it is static, Go, set-uid or foreign.
bool is_beyond_preload(const char* path);
bool is_go_program(const char* path);

bool is_traced();
// Comes before this process installs a seccomp filter that could kill a child for starting the trap.
void note_hindering_filter(Table& table);
// Whether this process, or the program that it becomes, may have its system calls trapped. A debugger would stop at
// each of them, and would not find its program in sea-loader.
bool may_trap(const Table& table);

struct PreparedExec {
  int error = 0;
  bool is_managed = false;    // the program, or a script's interpreter, is in a base
  bool needs_loader = false;  // it must be started with execute_in_loader()
};
// The kernel and the loader open programs by name, so the base must have them first. For a program that will
// not see the view, the run passes through. Safe after vfork.
PreparedExec prepare_exec(Table& table, const char* path, char* const* arguments);

}  // namespace sea::view
