#include "view/watches.h"

#include "view/clients.h"
#include "view/migration/descriptor_swap.h"
#include "view/operations/attributes.h"
#include "view/packs.h"
#include "view/pass_through.h"
#include "view/peers.h"

namespace sea::view {
namespace {

// True if the entry had no mark, and has one now.
bool mark_watched(Table& table, Handle<Entry> entry, Watch kind) {
  Transaction tx{table};
  if (!table.alive(entry) || kind_in_view(table, tx[entry.ref]) == Kind::none) return false;
  const Watch before = tx[entry.ref].watch;
  if (before != Watch::lasting) tx.edit(entry.ref).watch = kind;
  return before == Watch::none;
}

int clear_for_watcher(Table& table, Handle<Entry> entry) {
  const Reply reply = send_request(table, {RequestType::watch, entry});
  catch_up(table);
  return reply.stays_local ? 0 : reply.error;
}

}  // namespace

// The mark comes first, so that nothing new becomes local. The kernel's watch comes last, so that it hears no flush.
Result watch(Location& at, Watch kind, FunctionRef<long(const char*)> add) {
  Table& table = at.table;
  const Handle<Entry> entry = at.node.entry;
  if (at.node.kind == Kind::none) return -ENOENT;
  if (at.is_remote()) return hold(at, Purpose::change);
  if (const int error = at.node.kind == Kind::directory ? unseal(table, entry) : 0) return error;
  mark_watched(table, entry, kind);
  if (const int error = clear_for_watcher(table, entry)) return error;
  // The mover finds the watch by its inode number, and a listing may have given another than stat does.
  if (struct stat status{}; at.parent) observe(table, at.parent, at.name(), status);
  if (!at.parent) examine(table, entry, at.fresh);
  const bool is_same = table.read([&] {
    at.node = Node::of(table, entry.ref);
    return table.alive(entry) && at.still_holds();
  });
  if (!is_same) return kRetry;
  const Result result = inspect_whole(at, add);
  // If this process was held up, the mover has found no watch and taken the mark off.
  if (result.succeeded() && mark_watched(table, entry, kind)) clear_for_watcher(table, entry);
  return result;
}

int watch_descriptor(Table& table, int fd, Watch kind) {
  catch_up(table);
  const Pooled<PathText> path;
  *path << (fd == AT_FDCWD ? std::string_view{"/proc/self/cwd"} : descriptor_path(fd).view());
  const Pooled<PathText> target;
  const long size = sys::readlink(AT_FDCWD, path->c_str(), target->data(), PathText::capacity());
  if (size <= 0 || target->data()[0] != '/') return 0;
  target->resize(size);
  // The view follows such a link only to a tier or a directory.
  const char* real = is_in_a_tier(table, target->view()) ? path->c_str() : target->c_str();
  const long result = with_location(table, {AT_FDCWD, real}, Follow::yes, [&](Location& at) {
    return at.managed ? watch(at, kind, [](const char*) { return 0L; }) : Result{0};
  });
  // What has been removed can still be watched.
  if (result != 0) return result == -ENOENT || result == -ENOTDIR || result == -EACCES ? 0 : static_cast<int>(result);
  return fd == AT_FDCWD ? settle_working_directory(table) : settle_descriptor(table, fd);
}

}  // namespace sea::view
