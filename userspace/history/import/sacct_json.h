// What `sacct --json` prints, as the rows that its table would have.
#pragma once

#include "history/import/rows.h"

namespace sea::history {

// A job's row also has its `script`, where Slurm gives that.
void read_sacct_json(const Source& source, FunctionRef<void(const Row&)> take);

}  // namespace sea::history
