// The handler of SIGSYS, which gives each trapped call to the trap's client.
#pragma once

#include "intercept/trap/arming.h"

namespace sea::trap {

void handle_signal(int signal, siginfo_t* information, void* context);

// The calls of glibc's loader are passed on as they are. The base has been made ready for them.
void leave_alone(Code dynamic_loader);
// Whether code in this process has named a file in a trapped call.
bool has_served_paths();

}  // namespace sea::trap
