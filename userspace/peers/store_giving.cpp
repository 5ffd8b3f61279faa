// TableStore: giving up a name, to another node or to the base.
#include <dirent.h>

#include "peers/own_files.h"
#include "peers/table_paths.h"
#include "peers/table_store.h"
#include "view/clients.h"
#include "view/name_locks.h"
#include "view/operations/create.h"
#include "view/operations/names.h"
#include "view/peers.h"

namespace sea::peers {
namespace {

using view::Elsewhere;
using view::Hold;
using view::Ref;
using view::Transaction;

constexpr Nanoseconds kLongestWaitForHolders = 500 * kMillisecond;

}  // namespace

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
  co_await pins_.wait_for_job(request.path);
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
  reply = reply_for_base(entry);
  if (read_entry().use.is_written()) reply.flags = is_written_in_place;
  co_return reply;
}

Task<int> TableStore::share(std::string directory, std::vector<std::string>* names) {
  co_await pins_.wait_for_job(directory);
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

}  // namespace sea::peers
