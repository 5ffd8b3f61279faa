#pragma once

#include "table/table.h"

namespace sea::mover {

// Drops the unintercepted processes that have ended, unless they left background processes that are outside the view
// too.
void review_unintercepted(view::Table& table);

}  // namespace sea::mover
