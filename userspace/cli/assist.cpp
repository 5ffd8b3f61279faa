#include <unistd.h>

#include "cli/commands.h"
#include "launch/exit_status.h"
#include "run/ending.h"
#include "run/recovery/recovery.h"
#include "support/files.h"

namespace sea::cli {
namespace {

int assist_command(const std::string& run_directory) {
  // It was forked from the middle of the job, and must keep none of the job's files or pipes open.
  for (const std::string& fd : list_directory("/proc/self/fd")) close(std::stoi(fd));
  for (int stream = 0; stream < 3; ++stream) sys::open(AT_FDCWD, "/dev/null", O_RDWR);
  setsid();
  run::prepare_to_move();
  run::stand_by(run_directory);
  return 0;
}

}  // namespace

void add_assist(Command& sea) {
  Command& command = sea.subcommand("assist", "");
  const Words& runs = command.operands("RUN");
  command.does([&] { return runs.size() == 1 ? assist_command(runs[0]) : kUsage; });
}

}  // namespace sea::cli
