// What the processes that hold a file mean for moving it.
#pragma once

#include "uring_flusher/common/writer_probe.h"

namespace sea::mover {

// Why a file cannot move from under these holders, or nothing. `carrier` will take its own locks again.
std::string obstacle_to_moving(const std::vector<Holder>& holders, pid_t carrier, const std::string& library);

// Whether two descriptors share an offset.
bool share_description(int first, int second);
bool any_shares_description(const std::vector<Holder>& holders, int fd);

}  // namespace sea::mover
