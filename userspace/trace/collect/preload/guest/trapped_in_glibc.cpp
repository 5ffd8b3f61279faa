// `sea trace` as the trap's client in a dynamically linked process.
#include <unistd.h>

#include "intercept/trap/client.h"
#include "intercept/trap/handler.h"
#include "trace/collect/preload/guest/member.h"
#include "trace/collect/preload/loading.h"

namespace sea::trap {
namespace {

using namespace trace::preload;

// It makes its own calls and its program's on the same thread.
bool is_under_valgrind() {
  const char* preloads = find_variable(environ, "LD_PRELOAD");
  return preloads != nullptr && std::string_view{preloads}.find("/vgpreload_") != std::string_view::npos;
}

// The run's trap would take the tracer's own calls for the job's.
void avoid_runs_trap() {
  const link_map* glibc = find_glibc();
  const void* simple_call = glibc != nullptr ? find_in(*glibc, "getppid") : nullptr;
  if (simple_call != nullptr && find_gate(simple_call)) sys::enter_kernel_through(sea_enter_kernel);
}

}  // namespace

void client::decide_on_trap(FunctionRef<bool()> start) {
  if (is_beside_run()) return avoid_runs_trap();
  if (may_trap(channel()) && !is_under_valgrind() && !view::is_container_runtime(program_invocation_short_name))
    start();
}

void client::make_way() {
  view::note_hindering_filter(channel().hindering_filters);
  if (has_served_paths() && is_tracing()) note_unseen();
  stop_trapping();
}

std::span<std::atomic<uint64_t>> client::files_without_calls() { return {}; }

void client::note_debugger() { channel().has_debugger = true; }

}  // namespace sea::trap
