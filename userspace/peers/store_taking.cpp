// TableStore: making another node's file this node's own.
#include "peers/table_paths.h"
#include "peers/table_store.h"
#include "support/error.h"
#include "support/log.h"
#include "support/text.h"
#include "view/operations/create.h"
#include "view/peers.h"

namespace sea::peers {
namespace {

using view::Kind;
using view::Transaction;

}  // namespace

uint64_t TableStore::version_of_copy(const std::string& path) {
  const Copies::Copy* copy = copies_.find(path);
  return copy != nullptr ? copy->status.version : 0;
}

void TableStore::reserve_copy(const std::string& path, bool is_reserved) {
  if (Copies::Copy* copy = copies_.find(path)) copy->is_reserved = is_reserved;
}

Task<int> TableStore::install_copy(std::string path, FileStatus status, bool is_truncated) {
  if (is_truncated) {
    status.size = status.blocks = 0;
    if (copies_.begin(path, status)) copies_.end(path, true);
  }
  const Copies::Copy* copy = copies_.find(path);
  const std::optional<uint8_t> tier = copy != nullptr ? std::optional{copy->tier} : std::nullopt;
  const view::TierPath source = copy != nullptr ? copies_.release(path) : view::TierPath{};
  const auto link_it = [&](const char* place) {
    return sys::call(SYS_linkat, AT_FDCWD, source.c_str(), AT_FDCWD, place, 0);
  };
  // With no room in a tier, an empty file is still made on the base.
  const auto make_empty = [&](At place) -> long {
    return std::min(Fd{sys::open(place.dir, place.path, O_WRONLY | O_CREAT | O_CLOEXEC, status.mode & 0777)}.get(), 0);
  };
  const long result = co_await loop_.call_locally("create", [&] {
    return at_name(table_, path, [&](view::Location& at) -> view::Result {
      if (at.node.kind != Kind::none) return -EEXIST;
      if (const view::Result error = view::examine(table_, at.parent, at.fresh)) return error;
      const view::NewLocal wanted{.kind = Kind::file, .existing_tier = tier};
      return tier           ? view::create_local(at, wanted, link_it)
             : is_truncated ? view::create_on_base(at, make_empty)
                            : -EIO;
    });
  });
  if (result < 0) {
    log::error(
        IoError{static_cast<int>(-result), "take over from another node", absolute_path(table_, path)}.message());
    Transaction{table_}.edit_state().integrity.doubt();
    co_return EIO;
  }
  sys::unlink(AT_FDCWD, source.c_str());
  const Handle<Entry> entry = entry_at(table_, path);
  if (Transaction tx{table_}; table_.alive(entry) && tx[entry.ref].local)
    tx.edit(tx[entry.ref].local).shown.inode = status.inode;
  co_return 0;
}

void TableStore::keep_inode_number(const std::string& path, const FileStatus& told) {
  view::adopt_inode_number(table_, entry_at(table_, path), told);
}

}  // namespace sea::peers
