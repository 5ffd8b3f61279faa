// AddressSanitizer refuses to start unless its runtime is the first library that dl_iterate_phdr lists. An option turns
// that check off, but a program's own default options would hide ours, and a variable would show in the job. So this
// library stays out of the list until the sanitizer has started, which it does before this library's constructors run.
#include <link.h>

#include "intercept/common/symbols.h"

namespace sea::preload {
namespace {

using ObjectVisitor = int(dl_phdr_info*, size_t, void*);
using ListObjects = int(ObjectVisitor*, void*);

constinit bool has_been_constructed = false;

[[gnu::constructor(101)]] void note_construction() { has_been_constructed = true; }

[[gnu::noinline]] int list_other_objects(ObjectVisitor* visit, void* argument) {
  struct Visitor {
    ObjectVisitor* visit;
    void* argument;
  } callers{visit, argument};
  const auto unless_own = [](dl_phdr_info* object, size_t size, void* given) {
    const auto& visitor = *static_cast<Visitor*>(given);
    return object->dlpi_name == own_library() ? 0 : visitor.visit(object, size, visitor.argument);
  };
  return next<"dl_iterate_phdr", ListObjects>()(unless_own, &callers);
}

}  // namespace

// This must end in a jump, not a call: the loader takes the name space to list from its return address.
SEA_WRAP(int, dl_iterate_phdr, (ObjectVisitor * visit, void* argument)) {
  if (!has_been_constructed && find_next("__asan_init") != nullptr) return list_other_objects(visit, argument);
  return next<"dl_iterate_phdr", ListObjects>()(visit, argument);
}

}  // namespace sea::preload
