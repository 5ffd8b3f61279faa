// Whether the base would make a hard link. BeeGFS refuses one between directories, Lustre and XFS refuse one between
// projects, and some bases have none. The job must hear of that from its own call, since it usually has a fallback.
#pragma once

#include "view/resolve/location.h"

namespace sea::view {

// Whether link failed so because of where the two names are, and not for a reason that may pass.
inline bool is_link_refusal(long result) {
  return result == -EXDEV || result == -EPERM || result == -EOPNOTSUPP || result == -ENOSYS;
}

// The base's refusal, or 0. The mover tries it with an empty file, once for each pair of directories that the run found
// there. New directories count as the one that they were made in.
int check_base_would_link(const Location& from, const Location& to);

}  // namespace sea::view
