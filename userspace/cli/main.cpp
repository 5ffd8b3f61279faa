#include <unistd.h>

#include <algorithm>

#include "cli/commands.h"
#include "run/trap_support.h"
#include "support/path.h"
#include "support/sys.h"

namespace {

// Otherwise one of Sea's own files would take the number of a closed stream. The job still finds it closed.
void reserve_standard_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) sea::sys::open(AT_FDCWD, "/dev/null", O_RDWR | O_CLOEXEC);
  }
}

}  // namespace

int main(int argc, char** argv) {
  using namespace sea::cli;
  sea::sys::vdso_clock = clock_gettime;
  sea::run::leave_trap();
  reserve_standard_streams();
  Command sea{
      "Sea runs an unmodified job on this node's own memory and disk, and flushes its results to shared storage."};
  for (const auto add :
       {add_run, add_flush, add_status, add_cache, add_recover, add_doctor, add_config, add_trace, add_report,
        add_policy, add_predict, add_history, add_model, add_assist, add_contain, add_launch, add_step, add_task})
    add(sea);
  sea.footer("For more on one of these, write its name after `sea help`, as in: sea help run");
  Words arguments{argv + std::min(argc, 1), argv + argc};
  if (argc > 0 && sea::last_component(argv[0]) == "sea-trace") arguments.insert(arguments.begin(), "trace");
  if (!arguments.empty() && arguments[0] == "help") {
    arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  return sea.run(arguments);
}
