// The two ways in which a name comes to be: in a tier, or straight on the base.
#pragma once

#include <optional>

#include "view/resolve/location.h"

namespace sea::view {

enum class Gathers : uint8_t { nothing, appends, patches };  // see updates.h

struct NewLocal {
  Kind kind;
  bool is_touched = false;                // see Source
  bool is_exclusive = false;              // see WriteHistory
  mode_t mode = 0;                        // as the job asked, before the umask
  const struct stat* replaces = nullptr;  // a file on the base whose identity it takes over
  uint32_t base_attributes = 0;           // ... and its attributes: see base_attributes.h
  std::optional<uint8_t> existing_tier;   // for an inode that a tier already has
  Gathers gathers = Gathers::nothing;
};

// Has `make` create something at a path in a tier, and gives it this name. Returns what `make` does.
// If that is a descriptor, so is `kind` a file.
Result create_local(Location& at, const NewLocal& wanted, FunctionRef<long(const char*)> make);
// The same on the base. `source` is the name that `make` links to, if any. With `is_exclusive`, it must fail with
// EEXIST if the name is taken. Without, the file may be another node's, and so gets the care that an original does.
Result create_on_base(Location& at, FunctionRef<long(At)> make, const Location* source = nullptr,
                      bool is_exclusive = true);

// For the mover: gives a free name to what is at `path` in a tier, and moves it to its place there. It counts as no
// change by the job. Both functions are called in the transaction that records it. Null if it fails or is not wanted.
Handle<Entry> adopt_local(Table& table, Handle<Entry> directory, std::string_view name, Kind kind, uint8_t tier,
                          const char* path, FunctionRef<bool()> is_wanted,
                          FunctionRef<void(Transaction&, Ref<Entry>)> finish);

// What something new gets from its directory.
class Inheritance {
 public:
  void read(const Table& table, Ref<Entry> directory);
  // Gives it to something in a tier, which was made with this mode before the umask.
  [[nodiscard]] bool apply(const char* path, Kind kind, mode_t mode) const;
  [[nodiscard]] const DefaultAcl& acl() const { return acl_; }

 private:
  std::optional<gid_t> group_;
  DefaultAcl acl_;
};

// Why the job may not make this name, or 0.
Result check_new_name(Location& at, bool is_directory);
// Whether work at this name goes straight to the base: by its rule, because the whole run does for now, for a
// watcher, or as a database's side file.
bool is_direct(const Location& at);
// The same for a file that the job is about to make.
bool is_made_on_base(const Location& at);
// The job is about to remove, replace or truncate the base's file at this name. If that may be the last of an original,
// flushes what the job wrote earlier, except at a `direct` path or in a pass-through. Returns 0 or minus an error.
int flush_before_giving_up(const Location& at);
Action action_at(const Location& at);
bool is_stable_here(const Location& at);
// Whether tasks of the same step on other nodes may be about to use this name.
bool may_be_shared(const Location& at);

// Makes sure that the base has this directory.
int require_on_base(Table& table, Handle<Entry> directory);
// For when the job has changed a local name that others expect on the base at once. Best effort.
void pass_on(const Location& at);

}  // namespace sea::view
