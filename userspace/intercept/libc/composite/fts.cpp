// The fts functions. A handle is libc's outside a run and ours inside one; the two never mix.
#include "intercept/common/symbols.h"
#include "intercept/libc/composite/fts_walk.h"

namespace sea::preload::composite {

using EntryOrder = int(const FTSENT**, const FTSENT**);

SEA_EXPORT FTS* fts_open(char* const* roots, int options, EntryOrder* order) {
  if (!in_run()) return next<"fts_open", FTS*(char* const*, int, EntryOrder*)>()(roots, options, order);
  return FtsWalk::open(roots, options, reinterpret_cast<comparison_fn_t>(order));
}
SEA_ALIAS(fts64_open, fts_open);

SEA_EXPORT FTSENT* fts_read(FTS* walk) {
  return in_run() ? FtsWalk{walk}.read() : next<"fts_read", FTSENT*(FTS*)>()(walk);
}
SEA_ALIAS(fts64_read, fts_read);

SEA_EXPORT FTSENT* fts_children(FTS* walk, int options) {
  if (!in_run()) return next<"fts_children", FTSENT*(FTS*, int)>()(walk, options);
  if (options == 0 || options == FTS_NAMEONLY) return FtsWalk{walk}.children(options == FTS_NAMEONLY);
  errno = EINVAL;
  return nullptr;
}
SEA_ALIAS(fts64_children, fts_children);

SEA_EXPORT int fts_set(FTS* walk, FTSENT* entry, int instruction) noexcept {
  if (!in_run()) return next<"fts_set", int(FTS*, FTSENT*, int)>()(walk, entry, instruction);
  if (instruction < 0 || instruction > FTS_SKIP) {
    errno = EINVAL;
    return 1;  // glibc's answer, where -1 might be expected
  }
  entry->fts_instr = static_cast<unsigned short>(instruction);
  return 0;
}
SEA_ALIAS(fts64_set, fts_set);

SEA_EXPORT int fts_close(FTS* walk) { return in_run() ? FtsWalk{walk}.close() : next<"fts_close", int(FTS*)>()(walk); }
SEA_ALIAS(fts64_close, fts_close);

}  // namespace sea::preload::composite
