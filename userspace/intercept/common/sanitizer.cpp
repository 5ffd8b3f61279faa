#include "intercept/common/symbols.h"

namespace sea::preload {

// A program built with AddressSanitizer refuses to start behind a preload library unless it is told this.
SEA_WRAP(const char*, __asan_default_options, ()) { return "verify_asan_link_order=0"; }

}  // namespace sea::preload
