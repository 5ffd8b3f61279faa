// What the environment asks of the mover.
#pragma once

#include "uring_flusher/mover.h"

namespace sea::run {

enum class EngineChoice : uint8_t { automatic, io_uring, threads };
// From SEA_ENGINE and SEA_PATIENCE. Both throw Refusal.
EngineChoice engine_choice();
Nanoseconds retry_timeout();
// Falls back to threads, and then says why in `why_not`.
std::unique_ptr<mover::Engine> make_engine(EngineChoice choice, std::string& why_not);

}  // namespace sea::run
