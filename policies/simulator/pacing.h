// Works out what each traced process waited for, and what it would have taken with a free core and no base to wait for.
#pragma once

#include "policies/simulator/workload.h"

namespace sea::simulator {

// Fills in the processes' steps, and what comes before each. The steps must be in order of time.
void set_pace(Workload& workload);

}  // namespace sea::simulator
