// Tells the mover of each new program, so that it can find the trees that the job's software is in (table/areas.h).
#pragma once

#include "table/table.h"

namespace sea::view {

// The variables whose lists of directories lead to software. Those that end with a star name a whole installation.
inline constexpr std::array<std::string_view, 19> kSoftwareVariables{
    "CONDA_PREFIX*", "VIRTUAL_ENV*",      "PYTHONHOME*",     "JAVA_HOME*", "R_HOME*",   "R_LIBS*",   "R_LIBS_USER*",
    "R_LIBS_SITE*",  "JULIA_DEPOT_PATH*", "JULIA_LOAD_PATH", "PYTHONPATH", "PERL5LIB",  "NODE_PATH", "CLASSPATH",
    "MATLABPATH",    "RUBYLIB",           "LD_LIBRARY_PATH", "MODULEPATH", "TCLLIBPATH"};

// Comes as a program starts. It costs a request only if the job has not yet run it with these variables.
void announce_program(Table& table, std::string_view path, char* const* environment);

}  // namespace sea::view
