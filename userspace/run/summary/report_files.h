// The files to which a run's figures go at its end. A failure is a warning.
#pragma once

#include "run/summary/report.h"

namespace sea::run {

void write_stats(const std::string& path, const RunReport& report, const Ending& ending);
void add_to_site_log(const std::string& path, const RunReport& report, const Ending& ending);

}  // namespace sea::run
