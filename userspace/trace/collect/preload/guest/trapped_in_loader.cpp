// `sea trace` as the loader's client.
#include "intercept/loader/client.h"
#include "trace/collect/preload/guest/programs.h"
#include "trace/collect/preload/loading.h"

namespace sea::loader {

using namespace trace::preload;

bool client::join() { return is_tracing() && may_trap(channel()); }

void client::find_program(PathText&) {}

// The collector will find that the program which was announced has not reported.
void client::give_up() {}

// musl's loader would refuse the library.
void client::before_start(const char*, const char* name, char* const* arguments) {
  announce_start(name, arguments);
  hide_variables(kVariables);
  stop_preloading(last_component(own_library()));
}

void client::run_as_command(char* const*) {}

}  // namespace sea::loader

void sea::trace::preload::after_joining() {}
bool sea::trace::preload::is_beside_run() { return false; }
bool sea::trace::preload::is_missing(At path) { return sys::call(SYS_faccessat, path.dir, path.path, F_OK) == -ENOENT; }
long sea::trace::preload::path_in_run(std::string_view, char*, size_t) { return 0; }
const char* sea::preload::own_library() { return trace::preload::channel().library.data(); }
