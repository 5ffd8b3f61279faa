#include "view/usage.h"

#include <algorithm>

#include "support/pooled.h"
#include "table/areas.h"
#include "view/migration/descriptors.h"

namespace sea::view {

namespace {

// By the letters of its ending and of its directory's name, which numbers do not change.
size_t group_of(const Table& table, const Entry& entry) {
  const std::string_view name = table[entry.name];
  uint64_t hash = 0;
  for (const std::string_view part :
       {table[table[entry.parent].name], after(name, std::min(name.rfind('.'), name.size()))}) {
    for (const char c : part) hash = c > '9' ? hash * 31 + c : hash;
  }
  return (hash * 0x9e3779b97f4a7c15 >> 32) % table.header().passing.groups.size();
}

void add_to_sample(Transaction& tx, Ref<Entry> ref, bool is_replaced) {
  constexpr int64_t kAlwaysSampled = 1 << 20;
  Table& table = tx.table();
  const Entry& entry = tx[ref];
  const bool is_directory = kind_in_view(table, entry) == Kind::directory;
  if (!is_directory && is_early(table, ref)) ++table.header().report.early_mistakes;
  if (!table.settings().notes_usage) return;
  PassingNames& sample = table.header().passing;
  sample.count += is_replaced ? 0 : 1;

  const int64_t size = entry.local ? tx[entry.local].charged : std::max<int64_t>(entry.version.size, 0);
  const size_t index = group_of(table, entry);
  auto& group = sample.groups[index];
  const uint64_t count = sample.offered[index]++;
  // Each name so far is equally likely to be in its group.
  uint64_t slot = count < group.size() ? count : (count * 0x9e3779b97f4a7c15 >> 24) % (count + 1);
  if (size >= kAlwaysSampled) slot %= group.size();
  if (slot >= group.size()) return;
  const Pooled<PathText> path;
  path_of(table, ref, {}, From::base, *path);
  PassingNames::Name& name = group[slot];
  if (path->overflowed() || path->size() >= name.path.size()) return;
  std::memcpy(name.path.data(), path->c_str(), path->size() + 1);
  name.size = size;
  name.is_directory = is_directory;
  name.is_replaced = is_replaced;
}

void record_reading(Table& table, uint64_t inode, Reading reading) {
  ReadWithoutGap& record = slot_for_inode(table.header().reads_without_gap, inode);
  record.inode = inode;
  record.end = reading.end;
  record.is_mapped = reading.is_mapped;
}

}  // namespace

void note_passing(Transaction& tx, Ref<Entry> ref) {
  const Entry& entry = tx[ref];
  if (entry.origin.must_persist() || entry.is_preexisting()) return note_replacing(tx, ref);
  if (entry.local || entry.origin.is_created()) add_to_sample(tx, ref, false);
}

void note_replacing(Transaction& tx, Ref<Entry> ref) {
  const Entry& entry = tx[ref];
  if ((entry.local || entry.origin.is_created()) && kind_in_view(tx.table(), entry) == Kind::file)
    add_to_sample(tx, ref, true);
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

void note_look(Table& table, Handle<Entry> entry) {
  const Settings& settings = table.settings();
  // Tasks on other nodes may be about to change a file, and then to tell this one.
  if (!settings.reads_ahead || settings.spans_nodes || settings.company != Company::none) return;
  const auto is_news = [&] {
    const Entry& file = table[entry.ref];
    return table.alive(entry) && !file.was_looked_at && file.is_preexisting() &&
           settings.bases[base_of(table, entry.ref)].is_slow && !is_in_software_tree(table, entry.ref);
  };
  if (!table.read(is_news)) return;
  Transaction tx{table};
  if (!is_news()) return;
  tx.edit(entry.ref).was_looked_at = true;
  post_hint(tx, entry.ref, Event::look);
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

// A call with an offset of its own does not count, since that is how MPI-IO and HDF5 give each task its part of a file.
void note_reading_on(Table& table, int fd, size_t size) {
  // A job may read a few files in turn.
  static constinit thread_local std::array<int64_t, 4> untold_by_descriptor{};
  int64_t& untold = untold_by_descriptor[static_cast<size_t>(fd) % untold_by_descriptor.size()];
  const auto wanted = static_cast<int64_t>(std::min<size_t>(size, INT32_MAX));
  if ((untold += wanted) < kReadingStep) return;
  untold = 0;
  Identity real;
  if (!quick_identity(fd, real) || root_on(table, real.device) == nullptr) return;
  const int64_t start = sys::seek(fd, 0, SEEK_CUR);
  const Reading before = reading_of(table, real.inode);
  if (start >= 0 && start <= before.end + 2 * kReadingStep)
    record_reading(table, real.inode, {std::max(before.end, start + wanted), before.is_mapped});
}

// A shared mapping of a file that the job may write is made of the base's file, even if there is a copy.
void note_mapping(Table& table, int fd, bool is_shared) {
  struct stat status {};
  if (sys::fstat(fd, status) != 0 || root_on(table, status.st_dev) == nullptr) return;
  if (!is_shared || (table.settings().user != 0 && (status.st_mode & 0222) == 0))
    record_reading(table, status.st_ino, {reading_of(table, status.st_ino).end, true});
}

Reading reading_of(const Table& table, uint64_t inode) {
  const ReadWithoutGap& record = slot_for_inode(table.header().reads_without_gap, inode);
  return record.inode == inode ? Reading{record.end, record.is_mapped} : Reading{};
}

}  // namespace sea::view
