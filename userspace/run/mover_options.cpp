#include "run/mover_options.h"

#include "launch/node.h"
#include "support/units.h"

namespace sea::run {

EngineChoice engine_choice() {
  const std::string name = variable("SEA_ENGINE");
  if (name.empty() || name == "auto") return EngineChoice::automatic;
  if (name == "io_uring") return EngineChoice::io_uring;
  if (name == "threads") return EngineChoice::threads;
  throw Refusal{"SEA_ENGINE is '" + printable(name) + "'; use auto, io_uring or threads"};
}

Nanoseconds retry_timeout() {
  const std::string text = variable("SEA_PATIENCE");
  const auto duration = text.empty() ? mover::kDefaultRetryTimeout : parse_duration(text);
  if (!duration || *duration <= 0)
    throw Refusal{"SEA_PATIENCE is '" + printable(text) + "'; use a time such as 30s or 10m"};
  return *duration;
}

std::unique_ptr<mover::Engine> make_engine(EngineChoice choice, std::string& why_not) {
  int error = 0;
  auto engine = choice != EngineChoice::threads ? mover::make_uring_engine(error) : nullptr;
  if (engine) return engine;
  why_not = error != 0 ? std::generic_category().message(error) : "SEA_ENGINE=threads";
  return mover::make_thread_engine();
}

}  // namespace sea::run
