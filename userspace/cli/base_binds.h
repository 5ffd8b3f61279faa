// In a container the view reaches a base by the base's own path, so Sea binds it there.
#pragma once

#include "cli/engine_command.h"

namespace sea::cli {

// The binds for that, outermost first. What the container could not write to without them stays read-only, as far as
// the engine's command line shows it.
std::vector<EngineCommand::Bind> binds_for_base(const std::string& base, const EngineCommand& engine);

}  // namespace sea::cli
