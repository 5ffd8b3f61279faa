#pragma once

#include "trace/collect/preload/guest/member.h"

namespace sea::trace::preload {

// Makes `call`, and records it as the system call `number` with these arguments.
long observe(long number, const Words& word, Call call);

}  // namespace sea::trace::preload
