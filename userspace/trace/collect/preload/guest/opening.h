#pragma once

#include "trace/collect/preload/guest/member.h"

namespace sea::trace::preload {

// `open` makes the job's call, with O_EXCL added if it is told to. It returns a descriptor, or -1 and sets errno.
long open_file(FunctionRef<long(bool exclusive)> open, At path, int flags);
// For a call that can be neither changed nor made twice. It costs a lookup more.
long open_as_given(Call open, At path, int flags);

}  // namespace sea::trace::preload
