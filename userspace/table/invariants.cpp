#include "table/invariants.h"

#include <unistd.h>

#include "table/inode_map.h"
#include "table/tree.h"

namespace sea::view {
namespace {

constinit std::atomic<bool> checks_enabled{false};

// Reading the clock and borrowing a buffer seldom enter the kernel, and wait for nobody.
long call_without_lock(long number, long a, long b, long c, long d, long e, long f) {
  expect(!Transaction::is_open_on_this_thread() || number == SYS_clock_gettime || number == SYS_mmap ||
             number == SYS_munmap,
         "no system call is made under the table's lock");
  return sys::kernel.load()(number, a, b, c, d, e, f);
}

}  // namespace

void enable_checks() {
  checks_enabled = true;
  sys::Interposer* none = nullptr;
  sys::interposer.compare_exchange_strong(none, call_without_lock);
}

bool checks_are_enabled() { return checks_enabled.load(std::memory_order_relaxed); }

void report_broken_rule(const char* rule) {
  if (!checks_are_enabled()) return;
  Text<160> message{"sea: a rule of the table is broken: "};
  message << rule << "\n";
  sys::kernel.load()(SYS_write, STDERR_FILENO, sys::word(message.c_str()), static_cast<long>(message.size()), 0, 0, 0);
  __builtin_trap();
}

void check_invariants(const Table& table, Ref<Entry> ref) {
  const Entry& entry = table[ref];
  const Local& local = table[entry.local];
  const Directory& parent = directory_of(table, entry.parent);
  expect(!entry.parent || find(table, entry.parent, table[entry.name]) == ref, "a name is found in its directory");
  expect(!entry.parent || table[entry.next_sibling ? entry.next_sibling : parent.first_child].previous_sibling == ref,
         "siblings form a list");
  expect(!entry.directory || table[entry.directory].entry == ref, "a directory knows its name");
  expect(entry.state.has_local() == static_cast<bool>(entry.local), "a local name, and no other, has a local file");
  expect(!entry.local || (local.links > 0 && !local.source.is_cache()), "a name's local file is the job's");
  expect(!entry.state.is_flushed() || entry.on_base != Kind::none, "the base has a flushed name");
  expect(!entry.local || (entry.previous_name ? table[entry.previous_name].next_name : local.first_name) == ref,
         "a file's names form a list");
  expect(!entry.state.is_tombstone() || entry.may_be_on_base(), "a tombstone hides something");
  expect(!entry.cache_file || (!entry.state.has_local() && !entry.state.is_tombstone() && entry.on_base == Kind::file),
         "only a file of the base's is cached");
  expect(!entry.cache_file || table[entry.cache_file].first_name == ref, "a cache file knows its name");
  expect(!entry.cache_file || entry.status || table[entry.cache_file].source.is_filling(),
         "a complete cache file has the base's status");
  expect(!entry.origin.is_created() || entry.on_base != Kind::none, "what the run created is on the base");
  expect(!entry.local || local.kind == Kind::directory || !table[entry.directory].first_child ||
             !has_visible_children(table, ref),
         "a file has no children");
  expect(entry.journal == 0 || !entry.parent || table[entry.parent].journal != 0 || table.state().journal_lacks_records,
         "the journal has the directory of each of its names");
}

void check_invariants(const Table& table, Ref<Local> ref) {
  const Local& local = table[ref];
  if (local.links == 0) return;  // reserved, for a file that is being made
  const Entry& name = table[local.first_name];
  expect((local.source.is_cache() ? name.cache_file : name.local) == ref, "a file's first name leads to it");
  expect((local.links > 1) == (!local.source.is_cache() && name.next_name), "a file counts its names");
  expect(local.is_dirty() == (local.content.dirty_since() != 0), "a dirty file knows since when");
  expect(local.source.is_update() == static_cast<bool>(local.update) && (!local.update || local.links == 1),
         "an update has one name, and a record of its progress");
  expect(!local.source.is_cache() || !local.is_dirty(), "a cache file is never dirty");

  expect(!local.is_dirty() || local.journal != 0 || table.state().journal_lacks_records,
         "the journal has every dirty file");
  expect(local.kind != Kind::directory || (local.links == 1 && name.directory), "a placeholder has one directory");
  expect(local.source.is_filling() || local_at(table, local.real) == ref, "the inode map leads to each local file");
}

void check_invariants(const Table& table, Ref<Directory> ref) {
  const Directory& directory = table[ref];
  expect(table[directory.entry].directory == ref, "a directory's name leads to it");
  expect((directory.children > 0) == static_cast<bool>(directory.first_child), "a directory counts its names");
}

void check_invariants(const Table& table, Ref<Temporary> ref) {
  const Temporary& temporary = table[ref];
  expect((temporary.previous ? table[temporary.previous].next : table.state().temporaries) == ref,
         "temporary names form a list");
}

}  // namespace sea::view
