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
  bool is_plain = false;  // it needs nothing of Sea, whatever its arguments
  Text<256> interpreter;  // for a script
  Text<256> interpreter_option;
};
// What the kernel finds at `path`.
Program examine_program(const Table& table, const char* path, char* const* arguments);
// Whether a program's file shows that no preload library will see its calls: it is static, Go, set-uid or foreign.
bool is_beyond_preload(const char* path);

// The kernel and the loader open programs by name, so the base must have them first. For a program that will
// not see the view, the run writes through. `is_managed` says that the program, or a script's interpreter, is in a
// base. Safe after vfork.
KernelFlush prepare_exec(Table& table, const char* path, char* const* arguments);

}  // namespace sea::view
