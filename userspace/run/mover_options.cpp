#include "run/mover_options.h"

#include "launch/settings.h"
#include "support/units.h"

namespace sea::run {

EngineChoice engine_choice() {
  const std::string name = setting("engine").text();
  return name == "io_uring"  ? EngineChoice::io_uring
         : name == "threads" ? EngineChoice::threads
                             : EngineChoice::automatic;
}

Nanoseconds retry_timeout() {
  const Setting given = setting("patience");
  const auto duration = given.values.empty() ? mover::kDefaultRetryTimeout : parse_duration(given.text());
  if (!duration || *duration <= 0)
    throw Refusal{given.origin + " is " + shell_word(given.text()) + "; use a time such as 30s or 10m"};
  return *duration;
}

schedule::Caps configured_caps() {
  constexpr uint64_t kLeastBandwidth = 64 << 10;
  constexpr uint64_t kLargest = uint64_t{1} << 60;
  const auto cap = [](const char* name, uint64_t least, const char* cure) -> int64_t {
    const Setting given = setting(name);
    const std::string text = given.text();
    const uint64_t amount = parse_size(text.substr(0, text.rfind("/s"))).value_or(0);
    if (!text.empty() && (amount < least || amount > kLargest))
      throw Refusal{given.origin + " is " + shell_word(text) + "; " + cure};
    return static_cast<int64_t>(amount);
  };
  return {cap("limits.bandwidth", kLeastBandwidth, "give the bytes for one second, at least 64K, as in 200M"),
          cap("limits.requests", 1, "give the requests for one second, as in 500")};
}

std::unique_ptr<mover::Engine> make_engine(EngineChoice choice, std::string& why_not) {
  int error = 0;
  auto engine = choice != EngineChoice::threads ? mover::make_uring_engine(error) : nullptr;
  if (engine) return engine;
  why_not = error != 0 ? std::generic_category().message(error) : setting("engine").origin + " is threads";
  return mover::make_thread_engine();
}

}  // namespace sea::run
