#pragma once

#include "support/keyed_semaphore.h"
#include "uring_flusher/io/loop.h"

namespace sea::mover {

using KeyedSemaphore = BasicKeyedSemaphore<uint32_t, Loop>;

}  // namespace sea::mover
