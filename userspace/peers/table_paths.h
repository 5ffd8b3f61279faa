// The protocol's paths, as entries of this node's table. No symbolic link is followed, so none leads out of a base.
#pragma once

#include <string>

#include "table/tree.h"
#include "view/resolve/location.h"

namespace sea::peers {

using view::Entry;
using view::Handle;

// Null if the table has no such entry, or one on the way is not a directory.
Handle<Entry> entry_at(view::Table& table, const std::string& path);
Handle<Entry> entry_below(view::Table& table, const view::Base& root, std::string_view names);
// The same, and null unless it is a directory itself.
Handle<Entry> directory_at(view::Table& table, const std::string& path);
// Empty if the directory has gone, or its path is too long.
std::string path_of(view::Table& table, Handle<Entry> directory);
// As the job would name it.
std::string absolute_path(const view::Table& table, const std::string& path);
// Calls `use` on the location of a name whose directory the table has. Blocks.
long at_name(view::Table& table, const std::string& path, FunctionRef<view::Result(view::Location&)> use);

}  // namespace sea::peers
