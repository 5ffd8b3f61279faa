#include "peers/table_store.h"

#include <dirent.h>

#include "peers/own_files.h"
#include "peers/table_paths.h"
#include "support/log.h"
#include "support/text.h"
#include "view/clients.h"
#include "view/name_locks.h"
#include "view/operations/create.h"
#include "view/operations/names.h"
#include "view/peers.h"

namespace sea::peers {
namespace {

using view::Elsewhere;
using view::Hold;
using view::Kind;
using view::Ref;
using view::Transaction;

constexpr Nanoseconds kLongestPin = 200 * kMillisecond;
constexpr Nanoseconds kLongestWaitForHolders = 500 * kMillisecond;

int error_of(view::Result result) { return static_cast<int>(-std::min(result.answer_or(-ENOSPC), 0L)); }

void unmark_entry(Transaction& tx, Ref<Entry> ref) {
  if (tx[ref].hold != Hold::none) tx.edit(ref).hold = Hold::none;
  if (tx[tx[ref].directory].sharing != Sharing::unknown) view::edit_directory(tx, ref).sharing = Sharing::unknown;
}

// Whether the base's file or directory is one that this node would remove at the end.
bool is_own_scratch(const view::Table& table, Ref<Entry> ref) {
  return table[ref].origin.is_created() && view::action_of(table, ref) == Action::scratch;
}

Message reply_for_base(view::Table& table, Handle<Entry> entry) {
  Message reply = reply_with(Outcome::on_base);
  reply.status =
      table.read([&] { return table.alive(entry) ? view::inode_numbers_of(table, entry.ref) : FileStatus{}; });
  return reply;
}

// Calls `use` on the location of a name whose directory the table has. Blocks.
long at_name(view::Table& table, const std::string& path, FunctionRef<view::Result(view::Location&)> use) {
  const Handle<Entry> parent = directory_at(table, directory_of(path));
  const std::string whole = absolute_path(table, path);
  return view::with_location(table, {AT_FDCWD, whole.c_str()}, view::Follow::never,
                             [&](view::Location& at) { return parent && at.parent == parent ? use(at) : -ENOENT; });
}

}  // namespace

uint32_t TableStore::pin(const std::string& path) {
  const size_t index = ++last_pin_ % pins_.size();
  pins_[index] = {path, sys::now() + kLongestPin};
  return table_.header().peers.pins[index] = last_pin_;
}

Task<> TableStore::wait_for_job(std::string path) {
  for (size_t index = 0; index < pins_.size(); ++index) {
    const Pin& pin = pins_[index];
    while (table_.header().peers.pins[index] != 0 && sys::now() < pin.until && is_within(pin.path, path))
      co_await loop_.sleep(kMillisecond / 10);
  }
  co_return {};
}

// The job may be in the middle of a change on the base that it began while it held the name.
Task<> TableStore::wait_for_name_locks(Handle<Entry> entry) {
  for (;;) {
    Handle<Entry> locked;
    if (const Transaction lock{table_}; table_.alive(entry))
      locked = table_.handle(view::locked_below(table_, entry.ref));
    if (!locked) co_return {};
    co_await loop_.call_locally("wait", [&] { return view::wait_until_unlocked(table_, locked), 0; });
  }
}

Task<int> TableStore::leave_to_base(Handle<Entry> entry) {
  if (!table_.read([&] { return table_.alive(entry); })) co_return 0;
  const long error = co_await loop_.call_locally("flush", [&] { return view::flush_and_evict(table_, entry).error; });
  co_return static_cast<int>(-error);
}

Sharing TableStore::sharing_of(const std::string& directory) {
  const Handle<Entry> entry = directory_at(table_, directory);
  return table_.read([&] { return view::directory_of(table_, entry.ref).sharing; });
}

void TableStore::set_sharing(const std::string& directory, Sharing sharing) {
  const Handle<Entry> entry = directory_at(table_, directory);
  if (Transaction tx{table_}; view::is_live_directory(table_, entry) && tx.reserve()) {
    view::Directory& record = view::edit_directory(tx, entry.ref);
    // Another node may have put a new directory in its place.
    if (std::exchange(record.sharing, sharing) == Sharing::unknown && tx[entry.ref].parent) record.moved_at = tx.now();
    tx.edit(entry.ref).hold = Hold::none;
  }
}

bool TableStore::is_private(const std::string& directory) {
  const Handle<Entry> entry = directory_at(table_, directory);
  return table_.read([&] { return view::is_private(table_, entry.ref); });
}

int TableStore::mark_held(const std::string& path, bool is_written_in_place) {
  const Handle<Entry> parent = directory_at(table_, directory_of(path));
  const std::string name = name_of(path);
  Transaction tx{table_};
  if (!view::is_live_directory(table_, parent)) return ENOENT;
  if (!tx.admit()) return ENOSPC;
  const Ref<Entry> entry = view::find_or_add(tx, parent.ref, name);
  unmark_entry(tx, entry);
  tx.edit(entry).hold = is_written_in_place ? Hold::in_place : Hold::held;
  // A listing of a private directory asks nobody, and so would never correct these.
  view::walk(tx, table_.handle(entry), [&](Ref<Entry> ref) {
    if (tx[ref].elsewhere != Elsewhere::nothing) tx.edit(ref).elsewhere = Elsewhere::nothing;
  });
  return 0;
}

void TableStore::unmark(const std::string& path) {
  const Handle<Entry> top = entry_at(table_, path);
  Transaction tx{table_};
  if (!table_.alive(top)) return;
  ++table_.header().peers.names_unmarked;
  unmark_entry(tx, top.ref);
  view::walk(tx, top, [&](Ref<Entry> ref) { unmark_entry(tx, ref); });
  ++table_.header().peers.names_unmarked;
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
    if (!seen.is_dirty || table_.state().phase == view::Phase::over) co_return reply_for_base(table_, handle);
    // The job has put a file there since the first look.
    if (own_file()) continue;
    if (is_flushed) co_return reply_for_base(table_, handle);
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

// Gives up a file that the base has never had, for the taker's copy to stand in for.
std::optional<FileStatus> TableStore::let_go(Handle<Entry> entry, const Message& request) {
  const std::optional<OwnFile> file = OwnFile::at(table_, entry);
  if (!file || file->status().has_attributes != 0 || file->is_open()) return {};
  const bool may_truncate = (file->status().mode & S_IWUSR) != 0 || table_.settings().user == 0;
  if (request.purpose == Purpose::truncate ? !may_truncate : request.status.version != file->status().version)
    return {};
  // It may have been written and closed since its status was taken.
  if (const std::optional<OwnFile> now = OwnFile::at(table_, entry);
      !now || now->status().version != file->status().version)
    return {};
  Transaction tx{table_};
  const Entry& name = tx[entry.ref];
  // What the base had must outlast an heir, which only this node would know to wait for.
  if (!table_.alive(entry) || name.local != file->local().ref || name.may_be_on_base() || name.lock.is_held() ||
      name.origin.must_persist() || std::min(name.serial, tx[name.local].serial) <= table_.state().last_heir ||
      tx[name.local].links != 1 || tx[name.local].content.changes() != file->changes() ||
      tx[name.local].access.is_moving())
    return {};
  view::unname(tx, entry.ref);
  tx.edit(entry.ref).elsewhere = Elsewhere::present;
  tx.edit(entry.ref).listed_type = DT_REG;
  return file->status();
}

Task<Message> TableStore::give_up(Message request) {
  co_await wait_for_job(request.path);
  const Message found = co_await look_up(request.path, false);
  if ((request.purpose == Purpose::create && found.outcome == Outcome::on_base) ||
      (request.purpose != Purpose::move_directory && found.outcome == Outcome::directory))
    co_return reply_with(Outcome::again);
  unmark(request.path);
  const Handle<Entry> entry = entry_at(table_, request.path);
  co_await wait_for_name_locks(entry);
  Message reply = reply_with(Outcome::file);
  if (const std::optional<FileStatus> status = let_go(entry, request)) co_return reply.status = *status, reply;
  const auto read_entry = [&] {
    return table_.read([&] { return table_.alive(entry) ? table_[entry.ref] : Entry{}; });
  };
  const Entry before = read_entry();
  if (before.local || before.state.is_tombstone() || before.directory) {
    if (const int error = co_await leave_to_base(entry)) co_return reply_with_error(error);
  }
  reply = reply_for_base(table_, entry);
  if (read_entry().use.is_written()) reply.flags = is_written_in_place;
  co_return reply;
}

Task<int> TableStore::share(std::string directory, std::vector<std::string>* names) {
  co_await wait_for_job(directory);
  const Handle<Entry> entry = directory_at(table_, directory);
  if (Transaction tx{table_}; table_.alive(entry)) {
    ++table_.header().peers.names_unmarked;
    unmark_entry(tx, entry.ref);
  }
  co_await wait_for_name_locks(entry);
  if (!entry || directory_at(table_, directory) != entry) co_return ENOTDIR;
  const long error = co_await loop_.call_locally("mkdir", [&] { return view::require_on_base(table_, entry); });
  if (error != 0) co_return static_cast<int>(-error);
  if (table_.state().phase == view::Phase::over) co_return 0;
  Transaction tx{table_};
  view::for_each_child(tx, entry, [&](Ref<Entry> ref) {
    const Entry& child = tx[ref];
    if (child.local || child.state.is_tombstone() || child.directory || child.hold != Hold::none ||
        child.origin.is_created() || child.use.is_written())
      names->emplace_back(tx[child.name]);
  });
  co_return 0;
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

Task<Message> TableStore::settle(std::string directory, bool is_taker) {
  const Handle<Entry> entry = entry_at(table_, directory);
  co_await wait_for_name_locks(entry);
  Message reply = reply_with_error(co_await leave_to_base(entry));
  std::vector<Handle<Entry>> written;
  {
    Transaction tx{table_};
    tx.edit_state().distrust_before = tx.now();
    if (table_.alive(entry))
      view::walk(tx, entry, [&](Ref<Entry> ref) {
        if (tx[ref].use.is_written()) written.push_back(table_.handle(ref));
      });
  }
  const Nanoseconds patience_ends = sys::now() + kLongestWaitForHolders;
  const auto has_writer = [&](Handle<Entry> file) {
    // Some file systems cannot open a moved file for its holder once its path has changed, so holders get a moment.
    while (table_.header().migrations_open > 0 && sys::now() < patience_ends) sys::sleep(kMillisecond);
    view::ask(table_, view::RequestType::end_writing, file);
    return table_.read([&] { return table_.alive(file) && table_[file.ref].use.is_written(); });
  };
  const long is_written =
      co_await loop_.call_locally("sync", [&] { return std::ranges::any_of(written, has_writer) ? 1 : 0; });
  if (is_written != 0) reply.flags = is_written_in_place;
  if (is_taker || reply.has_failed() || !entry) co_return reply;
  // The mover syncs a directory by its path, so it must do that while the path still leads there.
  const long error =
      co_await loop_.call_locally("sync", [&] { return view::ask(table_, view::RequestType::flush, entry); });
  if (error != 0) co_return reply_with_error(static_cast<int>(-error));
  // Whatever comes to have this name is another directory, with another inode number and other names in it.
  view::record_absence(table_, entry, sys::now());
  if (Transaction tx{table_}; table_.alive(entry) && tx.reserve()) view::forget_outcome(tx, entry.ref);
  co_return reply;
}

Task<int> TableStore::flush(Extent extent) {
  const auto ask = [&] {
    const int error = view::ask(table_, extent == Extent::additions ? view::RequestType::flush_additions
                                                                    : view::RequestType::flush_replacements);
    return error == 0 && extent == Extent::scratch ? view::ask(table_, view::RequestType::flush_for_kernel) : error;
  };
  const long error = co_await loop_.call_locally("flush", ask);
  co_return static_cast<int>(-error);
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

std::vector<std::string> TableStore::scratch() {
  std::vector<std::pair<Handle<Entry>, std::string>> names;
  if (table_.settings().rules.size != 0) {
    Transaction tx{table_};
    view::walk(tx, {}, [&](Ref<Entry> ref) {
      const Entry& entry = tx[ref];
      if (view::kind_in_view(table_, entry) != Kind::none && (entry.local || entry.origin.is_created()) &&
          view::action_of(table_, ref) == Action::scratch)
        names.emplace_back(table_.handle(entry.parent), tx[entry.name]);
    });
  }
  std::vector<std::string> paths;
  for (const auto& [parent, name] : names) {
    if (std::string directory = path_of(table_, parent); !directory.empty())
      paths.push_back(directory.append(1, '/').append(name));
  }
  return paths;
}

bool TableStore::answer_for_scratch(const std::string& path, bool answers) {
  const Handle<Entry> entry = entry_at(table_, path);
  Transaction tx{table_};
  if (!table_.alive(entry) || tx[entry.ref].on_base == Kind::none) return false;
  const bool answered = is_own_scratch(table_, entry.ref);
  if (answers) tx.edit(entry.ref).origin.create();
  if (answered && !answers) {
    tx.edit(entry.ref).origin.disown();
    tx.edit(entry.ref).origin.persist();
  }
  return answered;
}

}  // namespace sea::peers
