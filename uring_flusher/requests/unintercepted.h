#pragma once

#include "table/table.h"

namespace sea::mover {

// Drops the visitors that have ended, unless they left background processes that are outside the view too.
void review_visitors(view::Table& table);

}  // namespace sea::mover
