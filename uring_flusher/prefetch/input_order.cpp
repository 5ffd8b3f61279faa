#include "uring_flusher/prefetch/input_order.h"

#include <xxhash.h>

namespace sea::mover {

uint64_t input_fingerprint(std::string_view path) { return XXH64(path.data(), path.size(), 0); }

}  // namespace sea::mover
