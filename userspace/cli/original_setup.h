// A set-up for the original Sea, read from its directory and checked against this node.
#pragma once

#include "cli/run.h"
#include "policies/original/ini.h"
#include "policies/original/lists.h"

namespace sea::cli {

struct OriginalSetup {
  policy::original::Settings settings;
  policy::original::ListPolicy lists;  // its warnings include those about sea.ini
  RunPlaces places;
  Words files;
};

// From `home`, or SEA_HOME if that is empty. Throws Refusal.
OriginalSetup load_original_setup(const std::string& home);

}  // namespace sea::cli
