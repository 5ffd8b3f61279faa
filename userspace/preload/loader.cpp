// dlopen. The loader opens the library by name, so the base must have it first.
#include "preload/guest.h"
#include "view/visitors.h"

namespace sea::preload {
namespace {

[[gnu::noinline]] void prepare_library(const char* file) {
  view::Table* run = current_run();
  if (run == nullptr || file == nullptr) return;
  view::expose_libraries(*run);
  if (std::strchr(file, '/') != nullptr) view::expose(*run, file, view::Follow::yes, view::Exposure::to_read);
}

}  // namespace

// Both must end in a jump, not a call: the loader takes $ORIGIN and the search path from its return address.
SEA_WRAP(void*, dlopen, (const char* file, int flags)) {
  prepare_library(file);
  return next<"dlopen", void*(const char*, int)>()(file, flags);
}

SEA_WRAP(void*, dlmopen, (long space, const char* file, int flags)) {
  prepare_library(file);
  return next<"dlmopen", void*(long, const char*, int)>()(space, file, flags);
}

}  // namespace sea::preload
