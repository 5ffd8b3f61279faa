// The forms of `sea report`.
#pragma once

#include <ostream>

#include "trace/analysis/analysis.h"

namespace sea::trace {

void write_screen(const Analysis& analysis, size_t columns, std::ostream& out);
// Version 1 of the document: see docs/tracing.md.
void write_json(const Analysis& analysis, std::ostream& out);
// One page that needs nothing else.
void write_html(const Analysis& analysis, std::ostream& out);
// A timeline in the Trace Event format, which Perfetto opens.
void write_perfetto(const Analysis& analysis, std::ostream& out);

}  // namespace sea::trace
