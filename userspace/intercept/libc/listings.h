#pragma once

namespace sea::preload {

// Whether this process is in the middle of listing a directory of the view, and so needs the table.
bool has_open_streams();

}  // namespace sea::preload
