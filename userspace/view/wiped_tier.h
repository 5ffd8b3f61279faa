// Someone else can remove a tier's files. The job then still gets whatever the base has of them.
#pragma once

#include "view/resolve/location.h"

namespace sea::view {

// For a location whose file or placeholder is missing from its tier. Gives kRecheck once the name is the base's,
// kUseBase for a directory that already is, and EIO if the only copy has gone.
Result fall_back_to_base(Location& at);
// The same before a change, which would leave a clean file dirty and so lost. 0 if the file is there.
Result fall_back_if_wiped(Location& at);

}  // namespace sea::view
