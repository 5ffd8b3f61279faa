// Facts about this node and about Sea's own installation.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/mounts.h"
#include "support/sys.h"
#include "uring_flusher/io/engine.h"

namespace sea::run {

// Empty if it is not set.
std::string variable(const char* name);

enum class Medium : uint8_t { memory, disk, network };

struct FileSystem {
  Medium medium;
  std::string type;
  int64_t size;  // 0 if it has no limit
  int64_t free;
};
std::optional<FileSystem> file_system_at(const std::string& path);

std::string boot_id();
std::string own_program();
// Throws Refusal if it is missing.
std::string preload_library();
// The build of a preload library that starts soonest with this node's glibc.
std::string quickest_build_of(const std::string& library);

enum class EngineChoice : uint8_t { automatic, io_uring, threads };
// From SEA_ENGINE and SEA_PATIENCE. Both throw Refusal.
EngineChoice engine_choice();
Nanoseconds retry_timeout();
// Falls back to threads, and then says why in `why_not`.
std::unique_ptr<mover::Engine> make_engine(EngineChoice choice, std::string& why_not);

}  // namespace sea::run
