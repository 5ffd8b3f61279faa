#pragma once

#include "table/table.h"

namespace sea::mover {

// Undoes, in the table and the tiers, whatever an earlier mover was in the middle of when it died.
void clean_up_after_dead_mover(view::Table& table);

}  // namespace sea::mover
