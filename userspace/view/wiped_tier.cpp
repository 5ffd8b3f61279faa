#include "view/wiped_tier.h"

#include "view/clients.h"
#include "view/operations/create.h"

namespace sea::view {
namespace {

bool base_has_it_all(const Location& at) {
  return at.table.read([&] {
    const Local& local = at.table[at.node.local.ref];
    return !at.table.alive(at.node.local) || (!local.is_dirty() && !local.flushes.is_lossy());
  });
}

}  // namespace

Result fall_back_to_base(Location& at) {
  if (at.node.kind == Kind::directory) {
    if (!at.node.in_tier) return kUseBase;
    return require_on_base(at.table, at.node.entry) == 0 ? kRecheck : -EIO;
  }
  return base_has_it_all(at) && flush_and_evict(at.table, at.node.entry).error == 0 ? kRecheck : -EIO;
}

Result fall_back_if_wiped(Location& at) {
  struct stat status {};
  if (!at.node.local || at.node.kind == Kind::directory || !base_has_it_all(at) ||
      sys::stat(AT_FDCWD, tier_path(at).c_str(), status) != -ENOENT)
    return 0;
  const bool has_left =
      at.table.read([&] { return !at.table.alive(at.node.local) || at.table[at.node.local.ref].tier != at.node.tier; });
  return has_left ? kRetry : fall_back_to_base(at);
}

}  // namespace sea::view
