// The mover's temporary names carry a checksum, so that no name a person would choose is mistaken for one.
#pragma once

#include "support/path.h"

namespace sea::view {

NameText temporary_name(uint64_t run_id, uint32_t serial);
bool is_temporary_name(std::string_view name);

}  // namespace sea::view
