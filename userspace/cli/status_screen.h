// What `sea status` shows of a run.
#pragma once

#include "run/summary/report.h"

namespace sea::cli {

// With a report from `elapsed` ago, it has rates too, and the files that grow fastest come first.
std::string describe_run(const run::RunStatus& status, const run::RunReport* earlier = nullptr,
                         Nanoseconds elapsed = 0);

// Cuts the text to the size of the terminal on standard output, and draws it over what that shows.
void redraw(const std::string& text);

}  // namespace sea::cli
