// What the settings ask of the mover.
#pragma once

#include "uring_flusher/mover.h"

namespace sea::run {

enum class EngineChoice : uint8_t { automatic, io_uring, threads };
// These three throw Refusal.
EngineChoice engine_choice();
Nanoseconds retry_timeout();
schedule::Caps configured_caps();
// Falls back to threads, and then says why in `why_not`.
std::unique_ptr<mover::Engine> make_engine(EngineChoice choice, std::string& why_not);

}  // namespace sea::run
