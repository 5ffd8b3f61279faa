#include "view/usage.h"

#include <algorithm>

#include "support/pooled.h"
#include "table/areas.h"
#include "view/migration/descriptors.h"

namespace sea::view {

void note_passing(Transaction& tx, Ref<Entry> ref) {
  constexpr int64_t kAlwaysSampled = 1 << 20;
  const Entry& entry = tx[ref];
  if (!tx.table().settings().notes_usage || entry.origin.must_persist() || entry.is_preexisting() ||
      !(entry.local || entry.origin.is_created()))
    return;
  PassingNames& sample = tx.table().header().passing;

  const int64_t size = entry.local ? tx[entry.local].charged : std::max<int64_t>(entry.version.size, 0);
  const uint64_t count = sample.count++;
  // Each name so far is equally likely to be in the sample.
  uint64_t slot = count < sample.names.size() ? count : (count * 0x9e3779b97f4a7c15 >> 24) % (count + 1);
  if (size >= kAlwaysSampled) slot %= sample.names.size();
  if (slot >= sample.names.size()) return;
  const Pooled<PathText> path;
  path_of(tx.table(), ref, {}, From::base, *path);
  PassingNames::Name& name = sample.names[slot];
  if (path->overflowed() || path->size() >= name.path.size()) return;
  std::memcpy(name.path.data(), path->c_str(), path->size() + 1);
  name.size = size;
  name.is_directory = kind_in_view(tx.table(), entry) == Kind::directory;
}

void grow_footprint(Transaction& tx, int64_t bytes) {
  const int64_t footprint = tx.edit_state().footprint += bytes;
  std::atomic<int64_t>& peak = tx.table().header().report.peak_footprint;
  if (footprint > peak) peak = footprint;
}

void shrink_footprint(Transaction& tx, int64_t bytes) {
  if (bytes > 0) tx.edit_state().footprint = std::max<int64_t>(tx.table().state().footprint - bytes, 0);
}

void note_input(Table& table, Handle<Entry> entry, int fd) {
  if (!table.settings().notes_usage) return;
  // What the client has cached will do, and costs no round trip.
  struct statx status {};
  sys::call(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE, &status);
  Transaction tx{table};
  post_input_event(tx, entry, static_cast<int64_t>(status.stx_size));
}

void note_listed(Table& table, Handle<Entry> directory) {
  const auto is_news = [&] {
    return table.alive(directory) && table[directory.ref].directory && !directory_of(table, directory.ref).job_listed;
  };
  if (!table.read(is_news)) return;
  Transaction tx{table};
  if (!is_news()) return;
  edit_directory(tx, directory.ref).job_listed = true;
  if (table.settings().reads_ahead && table[directory.ref].is_preexisting())
    post_hint(tx, directory.ref, Event::listing);
}

bool note_call_outside(Table& table, std::string_view path) {
  const Settings& settings = table.settings();
  for (size_t index = 0; index < std::min<size_t>(settings.other_mount_count, kMaxOtherMounts); ++index) {
    const std::string_view mount = table[settings.other_mounts[index]];
    if (path.size() > mount.size() && is_within(path, mount)) {
      table.header().report.calls_on_other_mounts[index].fetch_add(1, std::memory_order_relaxed);  // only a tally
      return true;
    }
  }
  return false;
}

void note_reading(Table& table, int fd, uint64_t bytes) {
  table.header().bytes_read.fetch_add(bytes, std::memory_order_relaxed);  // only a tally, like the next
  if (Identity real; table.settings().keeps_reads && quick_identity(fd, real) && root_on(table, real.device) != nullptr)
    bytes_read_from(table, real.inode).fetch_add(bytes, std::memory_order_relaxed);
}

}  // namespace sea::view
