// What earlier predictions teach: how far to trust a script's own history over the model, and how wide a bound must be.
#pragma once

#include "policies/predictor/model.h"

namespace sea::predictor {

// From 0, for the model alone, to 1, for the history alone. It is what would have done best for the latest runs whose
// histories were about this reliable.
double pull_of_history(Past past, Need need, double reliability);

// A bound is meant to be exceeded by one run in this many.
inline constexpr size_t kRunsForEachMiss = 40;

struct Calibration {
  double doubts;  // how many times its own doubt a guess has to be raised to have covered nearly all of the latest runs
  size_t runs = 0;  // 0 if there were too few, and that is only a rule of thumb
};
Calibration calibrate(Past past, Need need);

}  // namespace sea::predictor
