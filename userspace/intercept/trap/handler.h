// The handler of SIGSYS, which gives each trapped call to the trap's client.
#pragma once

#include "intercept/common/words.h"
#include "intercept/trap/arming.h"

namespace sea::trap {

void handle_signal(int signal, siginfo_t* information, void* context);

// The calls of glibc's loader are passed on as they are
void leave_alone(Code loader);
// ... but for its calls to open a file, get its status, read a link or get the working directory, which this may
// answer.
using LoaderServer = preload::Handled(long number, const preload::Words& word);
void serve_loader_with(LoaderServer* server);
// Whether code in this process has named a file in a trapped call.
bool has_served_paths();

}  // namespace sea::trap
