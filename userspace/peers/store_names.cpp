// TableStore: looking up, reading, removing and listing names, with no change of holder.
#include <dirent.h>

#include "peers/own_files.h"
#include "peers/table_paths.h"
#include "peers/table_store.h"
#include "support/text.h"
#include "view/operations/names.h"
#include "view/peers.h"

namespace sea::peers {
namespace {

using view::Elsewhere;
using view::Hold;
using view::Kind;
using view::Ref;
using view::Transaction;

int error_of(view::Result result) { return static_cast<int>(-std::min(result.answer_or(-ENOSPC), 0L)); }

}  // namespace

Message TableStore::reply_for_base(Handle<Entry> entry) {
  Message reply = reply_with(Outcome::on_base);
  reply.status =
      table_.read([&] { return table_.alive(entry) ? view::inode_numbers_of(table_, entry.ref) : FileStatus{}; });
  return reply;
}

Task<Message> TableStore::look_up(std::string path, bool is_stale) {
  Handle<Entry> parent = directory_at(table_, directory_of(path));
  if (!parent && !is_root(directory_of(path))) {
    co_await look_up(directory_of(path), true);
    parent = directory_at(table_, directory_of(path));
  }
  view::Node node;
  const std::string name = name_of(path);
  const long error = co_await loop_.call_locally("look up", [&] {
    return error_of(view::look_up(table_, parent, name, view::Freshness::of(table_, is_stale), node));
  });
  if (error != 0) co_return reply_with_error(static_cast<int>(error));
  co_return reply_with(node.kind == Kind::directory ? Outcome::directory
                       : node.kind == Kind::none    ? Outcome::absent
                                                    : Outcome::on_base);
}

Task<Message> TableStore::describe(std::string path) {
  for (bool is_flushed = false;; is_flushed = true) {
    const Handle<Entry> handle = entry_at(table_, path);
    // The dynamic loader looks only at the base, and a copy would have one link.
    const auto own_file = [&] {
      const std::optional<OwnFile> file = OwnFile::at(table_, handle);
      return file && file->status().links == 1 && !view::is_library_name(name_of(path)) ? file : std::nullopt;
    };
    if (const std::optional<OwnFile> file = own_file()) {
      Message reply = reply_with(Outcome::file);
      reply.status = file->status();
      co_return reply;
    }
    struct Seen {
      Entry entry;
      Kind kind;
      bool is_dirty;
    };
    const Seen seen = table_.read([&] {
      const Entry entry = table_.alive(handle) ? table_[handle.ref] : Entry{};
      return Seen{entry, view::kind_in_view(table_, entry),
                  table_[entry.local].is_dirty() || (entry.local && !entry.state.is_flushed())};
    });
    if (seen.kind == Kind::directory) co_return reply_with(Outcome::directory);
    if (seen.entry.state.is_tombstone()) co_return reply_with(Outcome::absent);
    if (!seen.is_dirty || table_.state().phase == view::Phase::over) co_return reply_for_base(handle);
    // The job has put a file there since the first look.
    if (own_file()) continue;
    if (is_flushed) co_return reply_for_base(handle);
    // Symbolic links and changes that are being gathered go there too.
    const int error = co_await leave_to_base(handle);
    if (error != 0 && error != EBUSY) co_return reply_with_error(error);
  }
}

Message TableStore::read(const Message& request) {
  const std::optional<OwnFile> file = OwnFile::at(table_, entry_at(table_, request.path));
  return file ? file->read(request) : reply_with(Outcome::again);
}

Task<Message> TableStore::remove(std::string path) {
  const long result = co_await loop_.call_locally(
      "remove", [&] { return at_name(table_, path, [](view::Location& at) { return view::remove_file(at); }); });
  // Once the run is over, the file is the base's.
  co_return result == -ENOENT ? reply_with(Outcome::again) : reply_with_error(static_cast<int>(-result));
}

Listing TableStore::list(const std::string& directory) {
  Listing listing;
  const Handle<Entry> entry = directory_at(table_, directory);
  Transaction tx{table_};
  if (!table_.alive(entry) || table_.state().phase == view::Phase::over) return listing;
  view::for_each_child(tx, entry, [&](Ref<Entry> ref) {
    const view::Local& local = tx[tx[ref].local];
    const Listed::State state = local.kind == Kind::file        ? Listed::file
                                : local.kind == Kind::directory ? Listed::directory
                                : local.kind == Kind::symlink   ? Listed::symlink
                                                                : Listed::removed;
    // A placeholder stays after its directory has been flushed, and another node may have removed that since.
    if ((tx[ref].local && (local.kind != Kind::directory || local.is_dirty())) || tx[ref].state.is_tombstone())
      listing[std::string{tx[tx[ref].name]}] = {state, local.shown.inode};
  });
  return listing;
}

Task<int> TableStore::show(std::string directory, Listing listing, bool is_stale) {
  const Handle<Entry> entry = directory_at(table_, directory);
  long error = 0;
  if (is_stale) {
    error = co_await loop_.call_locally(
        "list", [&] { return error_of(view::learn_names(table_, entry, view::Freshness::of(table_, true))); });
  }
  if (error != 0) co_return static_cast<int>(error);
  Transaction tx{table_};
  if (!view::is_live_directory(table_, entry)) co_return ENOENT;
  view::for_each_child(tx, entry, [&](Ref<Entry> ref) {
    if (tx[ref].elsewhere != Elsewhere::nothing && !listing.contains(std::string{tx[tx[ref].name]}))
      tx.edit(ref).elsewhere = Elsewhere::nothing;
  });
  for (const auto& [name, listed] : listing) {
    if (tx.yield(), !view::is_live_directory(table_, entry)) co_return ENOENT;
    if (!tx.admit()) co_return ENOSPC;
    const Ref<Entry> ref = view::find_or_add(tx, entry.ref, name);
    if (tx[ref].local || tx[ref].state.is_tombstone() || tx[ref].hold != Hold::none) continue;
    Entry& child = tx.edit(ref);
    child.elsewhere = listed.state == Listed::removed ? Elsewhere::removed : Elsewhere::present;
    if (listed.state == Listed::removed) continue;
    child.listed_type = listed.state == Listed::directory ? DT_DIR : listed.state == Listed::symlink ? DT_LNK : DT_REG;
    if (child.on_base == Kind::none) child.version.inode = listed.inode;
  }
  co_return 0;
}

}  // namespace sea::peers
