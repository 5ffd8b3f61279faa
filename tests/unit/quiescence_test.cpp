#include "uring_flusher/space/quiescence.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <future>

#include "catch.h"

namespace sea::test {

TEST_CASE("a sleeping thread is taken to be outside a file only while it is in no transfer") {
  const pid_t sleeper = fork();
  if (sleeper == 0) _exit(pause());
  REQUIRE(sleeper > 0);
  std::array<std::atomic<int32_t>, 8> transferring{};
  std::atomic<int32_t>& mark = transferring[sleeper % transferring.size()];
  const auto wait_for_it = [&] { return mover::wait_for_quiescence({sleeper}, transferring); };
  CHECK(wait_for_it());

  mark = sleeper;
  std::future<bool> waiting = std::async(std::launch::async, wait_for_it);
  CHECK(waiting.wait_for(std::chrono::milliseconds{200}) == std::future_status::timeout);
  mark = 0;
  CHECK(waiting.get());

  // One that was killed in its transfer leaves its mark.
  mark = sleeper;
  kill(sleeper, SIGKILL);
  waitpid(sleeper, nullptr, 0);
  CHECK(wait_for_it());
}

}  // namespace sea::test
