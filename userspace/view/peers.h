// The job's side of a name space that spans nodes. docs/nodes-protocol.md has the whole.
//
// A node changes a name only while it holds it. For any other it asks `sea-peer`, unless the marks in the table say
// that no node can have changed it.
#pragma once

#include "view/resolve/location.h"

namespace sea::view {

// `sea-peer` itself works on the table with no questions asked.
inline constinit bool is_peer_process = false;
inline bool has_peers(const Table& table) { return table.settings().company == Company::peers && !is_peer_process; }

// Whether this node holds the directory and all in it, since no other has looked inside.
bool is_private(const Table& table, Ref<Entry> directory);
bool holds(const Table& table, Ref<Entry> directory, std::string_view name);
// Whether another node may have the base's file open to write. It must then keep its inode, and can change at any time.
bool may_be_written_elsewhere(const Table& table, const Entry& entry);
// The name of the other node's file of which this inode in a tier is a copy, if it is one.
Handle<Entry> name_of_copy(Table& table, Identity real);
// Whether tasks on other nodes may be working in this location's directory.
bool is_among_peers(const Location& at);

// Takes look_up()'s place for the name in `directory`, and fills in the location's node.
Result look_among_peers(Location& at, Handle<Entry> directory, std::string_view name);
// Comes before any change to a name. Returns 0 once this node holds it, and until then kRetry.
Result hold(Location& at, Purpose purpose);
// The job's call is over, so other nodes may have the names that it took.
void end_call_among_peers(Table& table);

// A file keeps the inode number that its first node gave it. `told` has that number, and the base's own as its version.
FileStatus inode_numbers_of(const Table& table, Ref<Entry> entry);
void adopt_inode_number(Table& table, Handle<Entry> entry, const FileStatus& told);

// These four are for a file that is in another node's tier.
struct stat remote_status(const Location& at);
Result check_remote_access(const Location& at, int how);
Result open_remote(Location& at, int flags);
Result remove_remote(Location& at);
// Where a copy of such a file is.
TierPath path_of_copy(const Table& table, uint8_t tier, uint32_t number);

// For the mover: a copy of this version of a file on the base, if another node has read that already. It has no name.
// With `may_want_part`, there is one only if that node's job is reading all of the file.
Fd input_from_peers(Table& table, Handle<Entry> entry, const struct stat& status, bool may_want_part);

// Has the table show what the other nodes have in a directory.
Result list_among_peers(Table& table, Handle<Entry> directory);
// Has the other nodes put what they have written on the base.
int flush_peers(Table& table, bool with_scratch);

}  // namespace sea::view
