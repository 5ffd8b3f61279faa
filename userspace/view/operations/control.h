// ioctl, by which programs reach what only the base's file system has, such as Lustre's striping.
#pragma once

#include <optional>

#include "support/function_ref.h"
#include "table/table.h"

namespace sea::view {

// Whether any file system may be given this request, and its callers expect to be refused. A tier answers those.
bool is_generic_request(unsigned long request);

// Has `call` make any other request with a descriptor that leads to the base, after sending the file there. Nothing if
// `fd` is none of the view's business.
std::optional<long> control_on_base(Table& table, int fd, unsigned long request, FunctionRef<long(int)> call);

}  // namespace sea::view
