#pragma once

#include "intercept/common/lookup.h"
#include "intercept/common/symbols.h"
#include "intercept/common/words.h"

namespace sea::trace::preload {

using namespace sea::preload;

}  // namespace sea::trace::preload
