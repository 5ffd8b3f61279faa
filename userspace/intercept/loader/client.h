// What the loader asks of its client, `sea run` or `sea trace`. Each defines these, and they run in a workspace.
#pragma once

#include "support/path.h"

namespace sea::loader::client {

// False if the program is to be executed after all.
bool join();
// Turns the path of the program's file into the one at which it could be executed by name.
void find_program(PathText& path);
// It will be, since it cannot be mapped or trapped.
void give_up();
// It is about to start. `file` is absolute, and `name` is the path by which it was executed.
void before_start(const char* file, const char* name, char* const* arguments);
// The loader has been given no program to load. Returns if the client has no use for that.
void run_as_command(char* const* arguments);

}  // namespace sea::loader::client
