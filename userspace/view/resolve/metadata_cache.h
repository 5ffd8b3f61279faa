// The metadata cache: what the view knows of the base. It is learned on use and expires: nothing polls.
#pragma once

#include "table/changes.h"
#include "view/resolve/default_acl.h"
#include "view/result.h"

namespace sea::view {

// With the second for which a network file system's client caches names, this stays under three.
inline constexpr Nanoseconds kTrustFor = 1500 * kMillisecond;

// How recent knowledge must be for one call.
struct Freshness {
  Nanoseconds call_start;
  Nanoseconds since;
  // In a pass-through that has left nothing local, the base itself makes and checks each change. The view then asks it
  // only what this node's client can answer, once it has looked up the name as the job's own call would.
  bool is_light = false;

  static Freshness of(const Table& table, bool recheck = false);
  // The same for one name, or for all in a directory. What is known of a stable one does not expire.
  [[nodiscard]] Freshness at(const Table& table, Ref<Entry> directory, std::string_view name = {}) const;
};

// What the job sees at a name, at one instant.
struct Node {
  Handle<Entry> entry;  // may be null if there is nothing
  Handle<Local> local;
  Handle<Local> cache_file;
  Kind kind = Kind::none;
  uint8_t tier = 0;
  bool in_tier = false;  // false for a directory whose placeholder is no longer the truth
  bool foreign = false;
  uint8_t link_turn = 0;  // what may be done with a file on the base depends on its count of links
  Nanoseconds as_of = 0;  // when the base was known to have nothing

  static Node of(const Table& table, Ref<Entry> entry);
  [[nodiscard]] bool same_as(const Node& other) const {
    return kind == other.kind && (kind == Kind::none || (entry == other.entry && local == other.local &&
                                                         tier == other.tier && link_turn == other.link_turn));
  }
};

Result look_up(Table& table, Handle<Entry> directory, std::string_view name, Freshness fresh, Node& found);

// The same, but an archive does not show as a directory.
Result look_up_plainly(Table& table, Handle<Entry> directory, std::string_view name, Freshness fresh, Node& found);

// Brings a directory's mode, owner, times and permissions up to date.
Result examine(Table& table, Handle<Entry> directory, Freshness fresh);
// The same, and then whether the job may add and remove names in it.
Result check_writable(Table& table, Handle<Entry> directory, Freshness fresh);

// Makes sure that every name the base has in a directory has an entry.
Result learn_names(Table& table, Handle<Entry> directory, Freshness fresh);

// The same if that is cheap, and otherwise nothing.
void notice_changes(Table& table, Handle<Entry> directory, Freshness fresh);

// Who may answer for the base: this node's client from whatever it remembers, the client as it sees fit, or only the
// server. The next is the same, for a name that the client has not looked up for a while. The last two also have
// the client forget what the name led to, for one that another node may have changed an instant ago.
enum class Ask : uint8_t { memory, client, server, server_once, anew, anew_on_fuse };
int stat_on_base(At path, struct stat& status, Ask who);
// Ask::server, or the cheaper way to the same answer that this entry's file system allows.
Ask way_to_recheck(const Table& table, Ref<Entry> entry);
Ask way_to_look_anew(const Table& table, Ref<Entry> entry);

// Asks the base about one name now, and records the answer.
Result observe(Table& table, Handle<Entry> directory, std::string_view name, struct stat& status,
               Ask who = Ask::client);

// For the mover, which reads the base on other threads. Each does nothing if the directory has moved since `started`.
struct Listing {
  Handle<Entry> directory;
  Nanoseconds started;
  uint32_t serial;  // a new one, taken before the listing began
};
struct Examination {
  struct stat status;
  bool permissions_read;
  int write_error;
  bool searchable;
  DefaultAcl acl;

  void read_permissions(At path, const char* whole_path);
};
// `error` is what stat gave for the status.
Result record_examination(Table& table, Handle<Entry> directory, const Examination& seen, int error,
                          Nanoseconds started);
// `records` is all that getdents64 gave.
Result record_listing(Table& table, const Listing& listing, std::string_view records);
Handle<Entry> record_observation(Table& table, Handle<Entry> directory, std::string_view name,
                                 const struct stat& status, Nanoseconds started, bool keeps_status = false);

void record_absence(Table& table, Handle<Entry> entry, Nanoseconds started);

// For one who has just made or changed something on the base, under a name lock. Needs a successful reserve().
void record_status(Transaction& tx, Ref<Entry> entry, const struct stat& status);
// Takes a directory's mode and owner from `status`, and what they allow from the mode alone.
void record_ownership(Transaction& tx, Ref<Entry> directory, const struct stat& status);

}  // namespace sea::view
