// Searches the settings that change only a run's speed.
#pragma once

#include "policies/simulator/simulator.h"

namespace sea::simulator {

struct Trial {
  Settings settings;
  Outcome outcome;
};

struct Tuning {
  Trial before;
  Trial after;  // the same, if nothing is clearly better
  size_t trials = 0;
};

Tuning tune(const Simulator& simulator, const Settings& start);

}  // namespace sea::simulator
