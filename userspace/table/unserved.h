// A process of the job that cannot map the table sees only the base. It leaves word of that in the run's directory, in
// a way that takes neither a descriptor nor memory, so that the run cannot end well in silence.
#pragma once

#include <optional>

#include "support/path.h"

namespace sea::view {

struct Unserved {
  int error;  // positive
  NameText program;
};

// Only the first note of a run is kept. `error` is negative.
void note_unserved(std::string_view run_directory, int error);
std::optional<Unserved> find_unserved(std::string_view run_directory);
// Whether the run is working on the base for now, so that a process does no harm without the table. Maps nothing.
bool works_on_base(std::string_view run_directory);

}  // namespace sea::view
