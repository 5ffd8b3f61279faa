#include "view/peers.h"

#include <unistd.h>

#include "table/inode_map.h"
#include "view/operations/open.h"

namespace sea::view {
namespace {

constexpr Nanoseconds kPeerLivenessPoll = 100 * kMillisecond;

constinit thread_local std::array<uint32_t, 2> own_pins{};
// Taking a file ends its copy, and the call that took it must still find its name.
struct NamedCopy {
  Identity real;
  Handle<Entry> name;
};
constinit thread_local NamedCopy copy_in_this_call{};

// A thread that has made several names in a row in a directory is likely to make the next one that it looks up there.
class Creations {
 public:
  void note_creation(Handle<Entry> directory) {
    if (directory != directory_) in_a_row_ = 0;
    directory_ = directory;
    if (!std::exchange(has_created_, true) && in_a_row_ < kEnough) ++in_a_row_;
  }
  // Comes once for each name that is in question.
  bool expects_another(Handle<Entry> directory) {
    if (!std::exchange(has_created_, false)) in_a_row_ = 0;
    return in_a_row_ == kEnough && directory == directory_;
  }

 private:
  static constexpr uint8_t kEnough = 2;
  Handle<Entry> directory_;
  uint8_t in_a_row_ = 0;
  bool has_created_ = false;  // since the last question
};
constinit thread_local Creations creations{};

void unpin(Table& table, uint32_t& pin) {
  uint32_t expected = std::exchange(pin, 0);
  if (expected != 0) table.header().peers.pins[expected % PeerChannel::kPins].compare_exchange_strong(expected, 0);
}

PeerSlot& take_peer_slot(PeerChannel& channel) {
  for (;; sys::sleep(kMillisecond)) {
    const SignalsHeld signals;
    for (PeerSlot& slot : channel.slots) {
      if (slot.alive.try_lock()) return slot;
    }
  }
}

PeerReply ask_peers(Table& table, const PeerRequest& request, std::string_view name = {}) {
  PeerChannel& channel = table.header().peers;
  PeerSlot& slot = take_peer_slot(channel);
  {
    // The answer is written under the lock too, so one that was meant for the slot's last holder cannot land here.
    const Transaction lock{table};
    slot.ticket = table.new_serial();
    slot.request = request;
    *std::copy(name.begin(), name.end(), slot.name.data()) = '\0';
    slot.progress = PeerSlot::asked;
  }
  channel.ring();
  for (uint32_t progress = slot.progress; progress != PeerSlot::answered; progress = slot.progress) {
    if (!channel.is_served()) break;
    sys::wait_while(slot.progress, progress, kPeerLivenessPoll);
  }
  const bool is_answered = slot.progress.exchange(PeerSlot::idle) == PeerSlot::answered;
  const PeerReply reply = is_answered ? slot.reply : PeerReply{.error = table.state().phase == Phase::over ? 0 : -EIO};
  if (!is_answered && reply.error != 0) channel.has_lost_a_node = true;
  const SignalsHeld signals;
  slot.alive.unlock();
  return reply;
}

PeerReply take(Table& table, const PeerRequest& request, std::string_view name) {
  const PeerReply reply = ask_peers(table, request, name);
  unpin(table, own_pins[1]);
  own_pins = {reply.pin, own_pins[0]};
  return reply;
}

// Spares the question that would come first. A holder that has something at the name keeps it, and nothing is harmed
// if the job makes nothing after all: this node then holds a name that is free.
bool take_if_free(Location& at, Handle<Entry> directory, std::string_view name) {
  Node found;
  return at.table.read([&] { return directory_of(at.table, directory.ref).sharing; }) == Sharing::busy &&
         look_up(at.table, directory, name, at.fresh, found) == 0 && found.kind == Kind::none &&
         take(at.table, {PeerRequest::take, Purpose::create, directory}, name).pin != 0;
}

bool is_in_a_base(const Table& table, Ref<Entry> entry) { return base_of(table, entry) < table.settings().base_count; }

// Its directory may not have been examined.
Identity identity_among_peers(const Table& table, Ref<Entry> entry) {
  const Identity real = identity_on_base(table, entry);
  return {real.device != 0 ? real.device : table.settings().bases[base_of(table, entry)].device, real.inode};
}

// A listing renews trust in a name without making the base's client ask about the file. Once a directory has been
// settled, no record says that another node has written that file, and the client may remember an older size.
bool is_only_listed(const Table& table, Handle<Entry> handle) {
  const Entry& entry = table[handle.ref];
  return table.state().distrust_before != 0 && table.alive(handle) && entry.on_base == Kind::file && !entry.local &&
         (entry.version.size < 0 || entry.checked_at <= directory_of(table, entry.parent).listed_at) &&
         is_in_a_base(table, entry.parent);
}

enum class Standing : uint8_t { held, known, in_question };

Standing standing_of(const Table& table, Ref<Entry> directory, std::string_view name) {
  if (holds(table, directory, name)) return Standing::held;
  const Ref<Entry> ref = find(table, directory, name);
  const bool is_shared_directory =
      kind_in_view(table, table[ref]) == Kind::directory && directory_of(table, ref).sharing != Sharing::unknown;
  return is_shared_directory || directory_of(table, directory).sharing == Sharing::quiet ||
                 !is_in_a_base(table, directory)
             ? Standing::known
             : Standing::in_question;
}

}  // namespace

bool is_private(const Table& table, Ref<Entry> directory) {
  for (int step = 0; directory && step < kLongestChain; ++step, directory = table[directory].parent) {
    if (directory_of(table, directory).sharing != Sharing::unknown) return false;
    if (table[directory].hold != Hold::none) return true;
  }
  return false;
}

bool holds(const Table& table, Ref<Entry> directory, std::string_view name) {
  const Ref<Entry> ref = find(table, directory, name);
  return directory_of(table, ref).sharing == Sharing::unknown &&
         (table[ref].hold != Hold::none || is_private(table, directory));
}

bool may_be_written_elsewhere(const Table& table, const Entry& entry) {
  return entry.on_base == Kind::file && !entry.local &&
         (entry.hold == Hold::in_place || table.header().peers.has_unknown_writers);
}

Handle<Entry> name_of_copy(Table& table, Identity real) {
  if (copy_in_this_call.name && copy_in_this_call.real == real &&
      table.read([&] { return table.alive(copy_in_this_call.name); }))
    return copy_in_this_call.name;
  const Handle<Entry> name = table.read([&] {
    const InodeMapping& mapping = table[find_mapping(table, real)];
    return mapping.is_peer_copy && table.alive(mapping.entry) ? mapping.entry : Handle<Entry>{};
  });
  copy_in_this_call = {real, name};
  return name;
}

bool is_among_peers(const Location& at) {
  return at.table.settings().company == Company::peers &&
         !at.table.read([&] { return is_private(at.table, at.parent.ref); });
}

Result look_among_peers(Location& at, Handle<Entry> directory, std::string_view name) {
  Table& table = at.table;
  for (bool is_first_question = true;;) {
    const uint32_t unmarked = table.header().peers.names_unmarked;
    const Standing standing = table.read([&] { return standing_of(table, directory.ref, name); });
    at.is_held = standing == Standing::held;
    at.whereabouts = {};
    if (standing == Standing::in_question) {
      if (std::exchange(is_first_question, false) && creations.expects_another(directory) &&
          take_if_free(at, directory, name))
        continue;
      const PeerReply reply = ask_peers(table, {.type = PeerRequest::look, .directory = directory}, name);
      if (reply.error != 0) return reply.error;
      at.whereabouts = reply.found;
    }
    const Whereabouts::Place place = at.whereabouts.place;
    if (place == Whereabouts::unknown) continue;
    if (place == Whereabouts::nowhere || place == Whereabouts::elsewhere) {
      at.node = {.kind = at.is_remote() ? Kind::file : Kind::none};
      return 0;
    }
    const bool is_stale = place == Whereabouts::on_base || table.read([&] {
      return may_be_written_elsewhere(table, table[find(table, directory.ref, name)]) &&
             is_in_a_base(table, directory.ref);
    });
    const Freshness fresh = is_stale ? Freshness::of(table, true) : at.fresh;
    Result result = look_up(table, directory, name, fresh, at.node);
    if (result == 0 && at.node.kind == Kind::file && table.read([&] { return is_only_listed(table, at.node.entry); }))
      result = look_up(table, directory, name, Freshness::of(table, true), at.node);
    if (place == Whereabouts::on_base) adopt_inode_number(table, at.node.entry, at.whereabouts.status);
    // The name may have gone to another node, and its file with it.
    if (!at.is_held || table.header().peers.names_unmarked == unmarked) return result;
  }
}

Result hold(Location& at, Purpose purpose) {
  Table& table = at.table;
  if (!has_peers(table) || !at.managed || !at.parent || !table.read([&] { return is_in_a_base(table, at.parent.ref); }))
    return 0;
  if (purpose == Purpose::create) creations.note_creation(at.parent);
  if (at.is_held) {
    const bool is_shared = at.node.kind == Kind::file &&
                           table.read([&] { return may_be_written_elsewhere(table, table[at.node.entry.ref]); });
    return is_shared ? note_opened(at, true) : 0;
  }
  const PeerReply reply = take(table, {PeerRequest::take, purpose, at.parent, at.whereabouts}, at.name());
  return reply.error != 0 ? reply.error : kRetry;
}

void end_call_among_peers(Table& table) {
  copy_in_this_call = {};
  for (uint32_t& pin : own_pins) unpin(table, pin);
}

FileStatus inode_numbers_of(const Table& table, Ref<Entry> entry) {
  if (table[entry].on_base != Kind::file) return {};
  return {.version = table[entry].version.inode, .inode = shown_inode(table, identity_among_peers(table, entry))};
}

void adopt_inode_number(Table& table, Handle<Entry> entry, const FileStatus& told) {
  if (told.inode == told.version) return;
  Transaction tx{table};
  if (!table.alive(entry)) return;
  const FileStatus own = inode_numbers_of(table, entry.ref);
  if (own.version == told.version && own.inode != told.inode && tx.admit())
    edit_mapping(tx, identity_among_peers(table, entry.ref)).shown_inode = told.inode;
}

struct stat remote_status(const Location& at) {
  const FileStatus& known = at.whereabouts.status;
  struct stat status {};
  status.st_dev = at.table.settings().bases[at.table.read([&] { return base_of(at.table, at.parent.ref); })].device;
  status.st_ino = known.inode;
  status.st_mode = known.mode;
  status.st_nlink = known.links;
  status.st_uid = known.owner;
  status.st_gid = known.group;
  status.st_size = known.size;
  status.st_blksize = 4096;
  status.st_blocks = known.blocks;
  status.st_atim = to_timespec(known.atime);
  status.st_mtim = to_timespec(known.mtime);
  status.st_ctim = to_timespec(known.ctime);
  return status;
}

// A file in a tier is the user's own.
Result check_remote_access(const Location& at, int how) {
  const uint32_t mode = at.whereabouts.status.mode;
  const uint32_t allowed = at.table.settings().user != 0 ? mode >> 6 : R_OK | W_OK | ((mode & 0111) != 0 ? X_OK : 0);
  return (how & ~allowed & 7) != 0 ? -EACCES : 0;
}

TierPath path_of_copy(const Table& table, uint8_t tier, uint32_t number) {
  TierPath path = table.tier_directory(tier);
  (path << "/peer-").number(number);
  return path;
}

Result open_remote(Location& at, int flags) {
  if (const Result error = (flags & O_PATH) == 0 ? check_remote_access(at, R_OK) : 0) return error;
  const PeerReply reply =
      ask_peers(at.table, {.type = PeerRequest::fetch, .directory = at.parent, .seen = at.whereabouts}, at.name());
  if (reply.error != 0 || reply.copy == 0) return reply.error != 0 ? reply.error : kRetry;
  const TierPath copy{for_job(at, path_of_copy(at.table, reply.tier, reply.copy))};
  const int file = sys::open(AT_FDCWD, copy.c_str(), flags & ~(O_CREAT | O_DIRECT));
  return file == -ENOENT ? kRetry : file;
}

Result remove_remote(Location& at) {
  if (at.read_only) return -EROFS;
  const PeerReply reply =
      ask_peers(at.table, {.type = PeerRequest::remove, .directory = at.parent, .seen = at.whereabouts}, at.name());
  return reply.error != 0 ? reply.error : reply.found.place == Whereabouts::unknown ? kRetry : 0;
}

Fd input_from_peers(Table& table, Handle<Entry> entry, const struct stat& status, bool may_want_part) {
  const FileStatus version{.inode = status.st_ino,
                           .size = status.st_size,
                           .blocks = (status.st_size + 511) / 512,
                           .mtime = to_nanoseconds(status.st_mtim),
                           .ctime = to_nanoseconds(status.st_ctim)};
  const PeerRequest::Type type = may_want_part ? PeerRequest::input_if_read_through : PeerRequest::input;
  const PeerReply reply = ask_peers(table, {.type = type, .directory = entry, .seen = {.status = version}});
  if (reply.copy == 0) return Fd{};
  const TierPath path = path_of_copy(table, reply.tier, reply.copy);
  Fd copy{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC)};
  sys::unlink(AT_FDCWD, path.c_str());
  if (!copy) return copy;
  ++table.header().report.inputs_from_nodes;
  table.header().report.input_bytes_from_nodes += status.st_size;
  return copy;
}

Result list_among_peers(Table& table, Handle<Entry> directory) {
  const bool is_known = table.read([&] {
    return directory_of(table, directory.ref).sharing == Sharing::quiet || is_private(table, directory.ref) ||
           !is_in_a_base(table, directory.ref) || table.state().phase == Phase::over;
  });
  return is_known ? 0 : ask_peers(table, {.type = PeerRequest::list, .directory = directory}).error;
}

int flush_peers(Table& table, bool with_scratch) {
  return has_peers(table)
             ? ask_peers(table, {with_scratch ? PeerRequest::flush_with_scratch : PeerRequest::flush}).error
             : 0;
}

}  // namespace sea::view
