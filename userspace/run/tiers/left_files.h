// Files whose action is `leave`: they outlive the run in their tier, where the next run finds them.
// A file is linked to and from where it is kept, never moved, so runs that share a tier take nothing from each other.
#pragma once

#include "table/table.h"

namespace sea::run {

// Before the job starts: puts in its view what earlier runs on the same bases have left in its tiers.
void adopt_left_files(view::Table& table);

// Once the base has all the rest: puts the files on their shelves and names them. It may be repeated after a kill.
// With `tidy`, also takes off the shelves what the job has since saved or removed. False if a file has no place.
bool retain_left_files(view::Table& table, bool tidy);

}  // namespace sea::run
