// The two ways in which a name comes to be: in a tier, or straight on the base.
#pragma once

#include <optional>

#include "view/resolve/location.h"

namespace sea::view {

// From create_local: no tier can take it as it should be.
inline constexpr int kGoDirect = -5003;

struct NewLocal {
  Kind kind;
  bool tentative = false;
  mode_t mode = 0;                        // as the job asked, before the umask
  const struct stat* replaces = nullptr;  // a file on the base whose identity it takes over
  std::optional<uint8_t> existing_tier;   // for an inode that a tier already has
};

// Has `make` create something at a path in a tier, and gives it this name. Returns what `make` does.
// If that is a descriptor, so is `kind` a file.
long create_local(Location& at, const NewLocal& wanted, FunctionRef<long(const char*)> make);
// The same on the base. `make` must fail with EEXIST if the name is taken.
long create_on_base(Location& at, FunctionRef<long(At)> make);

// For the mover: gives a free name to what is at `path` in a tier, and moves it to its place there. It counts as
// no change by the job. Needs a successful admit(). Null if it fails.
Ref<Entry> adopt_local(Transaction& tx, Ref<Entry> directory, std::string_view name, Kind kind, uint8_t tier,
                       const char* path);

// Gives something new in a tier the group and ACL that it would have got in this directory.
bool inherit(const Table& table, const Directory& parent, const char* path, Kind kind, mode_t mode);

// Why the job may not make this name, or 0.
int check_new_name(Location& at, bool is_directory);
// Whether work at this name goes straight to the base: by its rule, or because the whole run does for now.
bool is_direct(const Location& at);
Action action_at(const Location& at);
// Whether tasks of the same step on other nodes may be about to use this name.
bool may_be_shared(const Location& at);

// Makes sure that the base has this directory.
int require_on_base(Table& table, Handle<Entry> directory);
// For when the job has changed a local name that others expect on the base at once. Best effort.
void pass_on(const Location& at);

}  // namespace sea::view
