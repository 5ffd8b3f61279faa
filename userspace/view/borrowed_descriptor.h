#pragma once

#include "support/function_ref.h"

namespace sea::view {

// For work that has failed with EMFILE, and that needs a descriptor only for a moment. Does it in a child that shares
// this process's memory and has its own copy of the descriptors, from which it closes the standard streams.
void with_borrowed_descriptor(FunctionRef<void()> work);

}  // namespace sea::view
