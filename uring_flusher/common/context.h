// What every part of the mover works with.
#pragma once

#include <optional>
#include <string>

#include "support/error.h"
#include "table/tree.h"
#include "uring_flusher/io/concurrency.h"

namespace sea::mover {

using view::Entry;
using view::Handle;
using view::Kind;
using view::Local;
using view::Ref;
using view::Transaction;

// Files under way in one batch. The limiter decides how many of them have a request in flight.
inline constexpr size_t kDepth = schedule::ConcurrencyLimiter::kMostDepth;

struct Context {
  view::Table& table;
  Loop& loop;
  // The base may have changed while nobody was watching, and whatever is there now must not be overwritten.
  bool recovering = false;
  // Files have vanished from a tier, or writes from the base, so nothing that the base had before may be given up.
  bool files_lost = false;
  // Sea has told the user of a result that may be wrong, and the run cannot end with status 0.
  bool compromised = false;
};

// The mover's name lock on an entry: see view/clients.h.
class [[nodiscard]] NameLock {
 public:
  NameLock() = default;
  NameLock(view::Table& table, Handle<Entry> entry) : table_{&table}, entry_{entry} {}
  NameLock(NameLock&& other) noexcept : table_{std::exchange(other.table_, nullptr)}, entry_{other.entry_} {}
  NameLock& operator=(NameLock&& other) noexcept;
  ~NameLock();

  // False if the entry was freed before it could be locked.
  explicit operator bool() const { return table_ != nullptr; }
  void release(Transaction& tx);

 private:
  view::Table* table_ = nullptr;
  Handle<Entry> entry_;
};

Task<NameLock> lock_name(Context& context, Handle<Entry> entry);

// A copy of an entry, and where it is.
struct Placed {
  Entry entry;
  Handle<Entry> parent;
  std::string name;
};
std::optional<Placed> read_entry(view::Table& table, Handle<Entry> entry);
std::optional<Local> read_local(view::Table& table, Handle<Local> local);
// These three need the lock.
std::vector<Ref<Entry>> names_of(const view::Table& table, Ref<Local> local);
std::string absolute_path(const view::Table& table, Ref<Entry> entry);
std::string relative_path(const view::Table& table, Ref<Entry> entry);

std::string path_of(view::Table& table, Handle<Entry> entry);
std::string path_of(view::Table& table, Handle<Local> local);
// From a kernel-style result. No error if it is not negative.
IoError error_at(view::Table& table, long result, const char* operation, Handle<Entry> entry);

// Says so, once, if the run's files have been removed from under it.
bool check_for_wipe(Context& context);
void report_wipe(Context& context);

}  // namespace sea::mover
