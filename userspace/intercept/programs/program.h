// Gets the base ready for a program that this process is about to become.
#pragma once

#include "intercept/programs/program_file.h"
#include "table/table.h"
#include "view/pass_through.h"

namespace sea::view {

struct Program : Script {
  int error = 0;
  bool is_unintercepted =
      false;  // it, or what it starts elsewhere, will go to the base without passing through the view
  bool works_elsewhere = false;
  bool is_loader = false;
  bool needs_loader = false;     // Sea's own, since it will not load the preload library
  bool refuses_library = false;  // and will not start if it is named
  bool is_served = false;        // it is a program, and will see the view
  bool is_plain = false;         // it needs nothing of Sea, whatever its arguments
};
// Whether the user has named it in SEA_STEP_ASIDE.
bool is_named_unintercepted(const Table& table, std::string_view name);
// Whether a program of this name gets other treatment than its file alone would earn.
bool is_named_apart(const Table& table, std::string_view name);

// What the kernel finds at `path`.
Program examine_program(const Table& table, const char* path, char* const* arguments);
// The same for one that is about to run. The kernel opens its dynamic loader by name, so this flushes that first.
Program examine_to_run(Table& table, const char* path, char* const* arguments);

// Whether this process, or the program that it becomes, may have its system calls trapped.
bool may_trap(const Table& table);

struct PreparedExec {
  int error = 0;
  bool is_managed = false;    // the program, or a script's interpreter, is in a base
  bool needs_loader = false;  // it must be started with execute_in_loader()
  bool refuses_library = false;
};
// The kernel and the loader open programs by name, so the base must have them first. For a program that will
// not see the view, the run passes through. Safe after vfork.
PreparedExec prepare_exec(Table& table, const char* path, char* const* arguments, char* const* environment);

}  // namespace sea::view
