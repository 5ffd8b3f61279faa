// Which extended attributes a base supports, and those of them that no tier can hold.
//
// An NFSv4 ACL or a Lustre layout is on every file of its base, so it is copied by `cp -a` and kept by an overwrite.
// Those of a local file wait in a file in the run's directory, until the mover gives them to the copy on the base.
//
// That file is a stored format, of the journal's version. It only grows. Each record is a head and a value, and leads
// to the one before it for the same local file. A position is a record's offset plus one, or 0 for none.
#pragma once

#include <optional>

#include "support/function_ref.h"
#include "table/table.h"

namespace sea::view {

inline constexpr const char* kNfs4Acl = "system.nfs4_acl";
inline constexpr const char* kLayout = "lustre.lov";
// Records name these by their index, so a new one goes at the end.
inline constexpr std::array<const char*, 3> kBaseAttributes{kNfs4Acl, "system.nfs4_dacl", kLayout};
inline constexpr size_t kLargestBaseAttribute = 4096;
// With these, Lustre leaves a new file's layout to be chosen. They do nothing to a file elsewhere.
inline constexpr int kDelayLayout = O_NOCTTY | O_ASYNC;

bool is_base_attribute(std::string_view name);
bool is_posix_acl(std::string_view name);

// Nothing for an attribute that is neither a user's, a POSIX ACL nor one of those above. The first use asks the base.
std::optional<bool> base_supports(Table& table, Handle<Entry> entry, const char* attribute);
// The same without asking. A run asks about NFSv4 ACLs when it starts.
bool is_known_to_support(const Table& table, Ref<Entry> entry, const char* attribute);

// Adds a record after the one at `position`, and moves that on. False if there is no room for it.
bool store_base_attribute(Table& table, uint32_t& position, std::string_view name, std::string_view value);
// Calls `visit` with the name and latest value of each. False if they cannot be read.
bool for_each_base_attribute(const Table& table, uint32_t position,
                             FunctionRef<void(const char*, std::string_view)> visit);

// Stores those of a file on the base, for a local file that takes its place. Nothing if it has attributes of its own as
// well, which a new file would lose.
std::optional<uint32_t> copy_base_attributes(Table& table, const char* path);

}  // namespace sea::view
