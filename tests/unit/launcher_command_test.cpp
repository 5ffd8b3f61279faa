#include "cli/launcher_command.h"

#include <iterator>
#include <sstream>

#include "catch.h"

namespace sea::cli {
namespace {

using enum LauncherKind;

// The command with a bar where the task begins, or nothing if it is to be left as it is.
std::string divided(LauncherKind kind, const std::string& line) {
  std::istringstream stream{line};
  const auto command = LauncherCommand::parse(kind, {std::istream_iterator<std::string>{stream}, {}});
  if (!command) return {};
  std::string text;
  for (const std::string& word : command->launcher) text += word + ' ';
  text += command->is_python ? "| python" : "|";
  for (const std::string& word : command->task) text += ' ' + word;
  return text;
}

struct Case {
  LauncherKind kind;
  std::string line;
};

TEST_CASE("the task begins after the launcher's options and their values") {
  const std::vector<Case> cases{{srun, "srun | a.out -n 2 --pty"},
                                {srun, "srun -N2 -n 4 -lu -vc 2 -K1 -K -I | env"},
                                {srun, "srun --ntasks 4 --mem=1G --exclusive --nice=5 --exclusive=user | env"},
                                {srun, "srun -J env -o -x --export=ALL,A=1 -- | env"},
                                {open_mpi, "mpirun -np 4 --mca btl self -x A=1 --bind-to none -oversubscribe | env"},
                                {hydra, "mpiexec -genv A 1 -env B=2 -l -ppn 2 -f hosts | env -n 1"},
                                {torchrun, "torchrun --nnodes 2 --nproc_per_node=8 --no-python | env : -m"}};
  for (const auto& [kind, line] : cases) {
    std::string plain = line;
    CHECK(divided(kind, plain.erase(plain.find('|'), 1)) == line);
  }
}

TEST_CASE("torchrun's script and module become arguments of Python") {
  CHECK(divided(torchrun, "torchrun --nnodes=2 a.py -m") == "torchrun --nnodes=2 --no_python | python -u a.py -m");
  CHECK(divided(torchrun, "torchrun -m -r 3 a.b") == "torchrun -r 3 --no_python | python -u -m a.b");
}

TEST_CASE("the tasks' directory is noted") {
  CHECK(LauncherCommand::parse(srun, {"srun", "-lD/a", "env"}).value_or(LauncherCommand{}).directory == "/a");
  CHECK(LauncherCommand::parse(hydra, {"mpiexec", "-wdir", "b", "env"}).value_or(LauncherCommand{}).directory == "b");
}

TEST_CASE("a command in doubt is left as it is") {
  const std::vector<Case> cases{{srun, ""},
                                {srun, "srun"},
                                {srun, "srun -n"},
                                {srun, "srun -n 2 --"},
                                {srun, "srun - env"},
                                {srun, "srun --ntask 2 env"},
                                {srun, "srun -lY env"},
                                {srun, "srun --multi-prog tasks.conf"},
                                {srun, "srun --bcast=/tmp/a env"},
                                {srun, "srun --pty bash"},
                                {srun, "srun --container-image=a env"},
                                {srun, "srun --export NONE env"},
                                {srun, "srun -n1 env : -n2 env"},
                                {open_mpi, "mpirun --mca btl"},
                                {open_mpi, "mpirun --app file"},
                                {open_mpi, "mpirun -s env"},
                                {open_mpi, "mpirun -- env"},
                                {hydra, "mpiexec -configfile file"},
                                {hydra, "mpiexec -genvnone env"},
                                {torchrun, "torchrun --nnodes=1:4 a.py"},
                                {torchrun, "torchrun --run-path /a.py"},
                                {torchrun, "torchrun -m --no-python a"},
                                {torchrun, "torchrun a.py -- b"}};
  for (const auto& [kind, line] : cases) {
    INFO(line);
    CHECK(divided(kind, line).empty());
  }
}

}  // namespace
}  // namespace sea::cli
