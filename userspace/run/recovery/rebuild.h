// Makes a dead run a new table from what it stored, so that nothing depends on its old working memory.
#pragma once

#include "run/recovery/stored_run.h"
#include "table/table.h"

namespace sea::run {

// Replaces the run's table and journal, and attaches to them. Records that cannot be placed in the tree mark `stored`
// as damaged, and their files are left as they are. Returns 0 or a negative error number, and may be killed at any
// point.
int rebuild_table(StoredRun& stored, view::Table& table);

// The names of the files, links and placeholders in a directory of a tier, by the ids that end them.
std::map<uint32_t, std::string> files_by_id(const std::string& directory);

}  // namespace sea::run
