// Writes into the base's file the bytes in which a local file differs from its original.
//
// The original is brought up to date only once the base has synced them. Wherever we die, the same bytes are then sent
// again, which does no harm.
#pragma once

#include "uring_flusher/flush/snapshot.h"

namespace sea::mover {

// No file system gives this error, as one may give ESTALE for a passing fault.
inline constexpr long kPatchedFileIsGone = -EIDRM;

Task<StepResult> send_patches(Context& context, Directories& directories, Snapshot& snapshot);

}  // namespace sea::mover
