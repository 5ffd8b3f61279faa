#include "support/deadline.h"

#include <malloc.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "support/fd.h"
#include "support/files.h"

namespace sea {
namespace {

constexpr char kEndOfAnswer = '.';

[[noreturn]] void answer_through(int pipe, FunctionRef<std::string()> work) {
  // A child that cannot die must not hold what others wait on.
  for (const std::string& name : list_directory("/proc/self/fd")) {
    if (const int fd = std::stoi(name); fd != pipe) close(fd);
  }
  try {
    write_all(pipe, work() + kEndOfAnswer);
  } catch (const std::exception&) {
    _exit(1);
  }
  _exit(0);
}

}  // namespace

std::optional<std::string> run_within(Nanoseconds limit, FunctionRef<std::string()> work) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  const Fd answers{ends[0]};
  malloc_trim(0);  // or the child is charged for all that this process once held
  const pid_t child = fork();
  if (child == 0) answer_through(ends[1], work);
  close(ends[1]);
  if (child < 0) return {};
  std::string answer;
  std::array<char, 8192> block{};
  for (const Nanoseconds end = sys::now() + limit; sys::now() < end;) {
    pollfd watched{answers.get(), POLLIN, 0};
    if (poll(&watched, 1, static_cast<int>(std::max<Nanoseconds>(end - sys::now(), 0) / kMillisecond) + 1) <= 0)
      continue;
    if (const ssize_t got = read(answers.get(), block.data(), block.size()); got > 0) {
      answer.append(block.data(), got);
      continue;
    }
    int status = 0;
    waitpid(child, &status, 0);
    if (status != 0 || !answer.ends_with(kEndOfAnswer)) return {};
    answer.pop_back();
    return answer;
  }
  kill(child, SIGKILL);
  return {};
}

}  // namespace sea
