#include "table/journal.h"

#include <utility>

#include "table/transaction.h"

namespace sea::view {
namespace {

using journal::flag_if;
using journal::kAlignment;
using journal::Label;

constexpr JournalSlot kRunSlot = sizeof(journal::Head) / kAlignment;

journal::Version stored(const Version& version) { return {version.inode, version.size, version.mtime}; }
journal::Kind stored(Kind kind) { return static_cast<journal::Kind>(kind); }
static_assert(static_cast<int>(Kind::special) == static_cast<int>(journal::Kind::special));

// A record as it is about to be written.
class Image {
 public:
  template <class Record>
  explicit Image(Record record, std::string_view text = {}, size_t least_size = 0)
      : size_{std::max(least_size, (sizeof record + text.size() + kAlignment - 1) / kAlignment * kAlignment)} {
    record.label.units = static_cast<uint8_t>(size_ / kAlignment);
    std::memcpy(bytes_.data(), &record, sizeof record);
    std::fill(std::copy(text.begin(), text.end(), &bytes_[sizeof record]), bytes_.data() + size_, '\0');
  }

  [[nodiscard]] size_t units() const { return size_ / kAlignment; }

  // Most edits change nothing that recovery needs, and then nothing is written.
  void write(Transaction& tx, JournalSlot slot) {
    constexpr size_t kSkipped = sizeof(Label::checksum);
    if (std::memcmp(tx.table().journal_at(slot) + kSkipped, &bytes_[kSkipped], size_ - kSkipped) == 0) return;
    const uint32_t checksum = journal::checksum_of(bytes_.data(), size_);
    std::memcpy(bytes_.data(), &checksum, sizeof checksum);
    std::memcpy(tx.edit_journal(slot, size_), bytes_.data(), size_);
  }

 private:
  size_t size_;
  std::array<char, journal::kLargestRecord> bytes_;
};

journal::Free read_as_free(const Table& table, JournalSlot slot) {
  journal::Free free;
  std::memcpy(&free, table.journal_at(slot), sizeof free);
  return free;
}

JournalSlot take_slot(Transaction& tx, size_t units) {
  JournalSlot& free = tx.table().header().free_journal_slots[units];
  if (free != 0)
    return std::exchange(tx.edit_field(free), static_cast<JournalSlot>(read_as_free(tx.table(), free).next));
  State& state = tx.edit_state();
  if (tx.table().spare(Table::File::journal) >= units * kAlignment)
    return std::exchange(state.journal_top, static_cast<JournalSlot>(state.journal_top + units));
  // The first tier is full. The job must go on, and a recovery will know that it has not been told everything.
  state.journal_lacks_records = true;
  return 0;
}

template <class Record>
void put(Transaction& tx, Ref<Record> ref, Image image) {
  JournalSlot slot = tx[ref].journal;
  if (slot == 0 || read_as_free(tx.table(), slot).label.units != image.units()) {
    erase_from_journal(tx, slot);
    slot = tx.edit(ref).journal = take_slot(tx, image.units());
  }
  if (slot != 0) image.write(tx, slot);
}

template <class Record>
void drop(Transaction& tx, Ref<Record> ref) {
  if (tx[ref].journal != 0) erase_from_journal(tx, std::exchange(tx.edit(ref).journal, 0));
}

// A file that the base has under its one name is of no interest, unless a rule could still take it away from there.
bool needs_recovery(const Table& table, const Local& local) {
  if (local.source.is_cache() || local.links == 0) return false;
  return local.is_dirty() || local.links > 1 || !local.access.is_still() || table.settings().rules.size != 0 ||
         !table[local.first_name].state.is_flushed();
}

bool needs_recovery(const Table& table, const Entry& entry) {
  if (entry.directory || !entry.parent || entry.change.in_doubt() || entry.lock.is_held_by_job()) return true;
  if (entry.local) return needs_recovery(table, table[entry.local]);
  return entry.state.is_tombstone() || entry.state.is_archive() || entry.state.is_foreign() || entry.use.is_written() ||
         ((entry.origin.is_created() || entry.origin.must_persist()) && table.settings().rules.size != 0);
}

void write_name(Transaction& tx, Ref<Entry> ref) {
  using journal::Name;
  const Table& table = tx.table();
  const Entry& entry = tx[ref];
  if (!needs_recovery(table, entry)) return drop(tx, ref);
  const std::string_view text = entry.parent ? tx[entry.name] : std::string_view{};
  Name name{.id = entry.serial,
            .parent = tx[entry.parent].serial,
            .file = tx[entry.local].serial,
            .on_base = stored(entry.on_base),
            .text_size = static_cast<uint8_t>(text.size()),
            .version = stored(entry.version),
            .hidden_at = entry.hidden_at};

  name.label.flags =
      flag_if(entry.state.is_tombstone(), Name::is_tombstone) | flag_if(entry.state.is_flushed(), Name::is_flushed) |
      flag_if(entry.state.is_archive(), Name::is_archive) | flag_if(entry.state.is_foreign(), Name::is_foreign) |
      flag_if(entry.origin.is_created(), Name::is_created) | flag_if(entry.origin.must_persist(), Name::must_persist) |
      flag_if(entry.change.is_creating(), Name::is_creating) | flag_if(entry.change.is_renaming(), Name::is_renaming) |
      flag_if(entry.change.is_extending(), Name::is_extending) | flag_if(entry.use.is_written(), Name::is_written) |
      flag_if(entry.local && entry.hidden_at == 0, Name::was_free);
  put(tx, ref, Image{name, text});
}

void write_file(Transaction& tx, Ref<Local> ref, bool is_needed) {
  using journal::File;
  const Local& local = tx[ref];
  if (!is_needed) return drop(tx, ref);
  File file{.id = local.serial,
            .kind = stored(local.kind),
            .tier = local.tier,
            .asked_mode = static_cast<uint16_t>(local.mode_origin.asked()),
            .dirty_since = local.content.dirty_since(),
            .base_attributes = local.base_attributes};
  file.label.flags =
      flag_if(local.is_dirty(), File::is_dirty) | flag_if(local.content.is_data_dirty(), File::is_data_dirty) |
      flag_if(local.source.is_touched(), File::is_touched) | flag_if(local.source.is_unpacked(), File::is_unpacked) |
      flag_if(local.flushes.ever_flushed(), File::ever_flushed) | flag_if(local.flushes.is_lossy(), File::is_lossy) |
      flag_if(local.content.is_truncated(), File::is_truncated) |
      flag_if(local.mode_origin.is_from_creation(), File::has_mode_from_creation) |
      flag_if(local.mode_origin.is_from_chmod(), File::has_mode_from_chmod) |
      flag_if(local.access.is_mode_widened(), File::is_mode_widened) |
      flag_if(local.source.is_appending(), File::is_appending) | flag_if(local.source.is_patching(), File::is_patching);
  const Update& update = tx[local.update];
  const journal::Update progress{update.sent, update.sending, update.base_size};
  put(tx, ref,
      Image{file, {reinterpret_cast<const char*>(&progress), local.source.is_appending() ? sizeof progress : 0}});
}

}  // namespace

void write_journal(Transaction& tx, Ref<Entry> entry) {
  write_name(tx, entry);
  if (tx[entry].local) write_file(tx, tx[entry].local, tx[entry].journal != 0);
}

// A file that has just got a second name may have had no record, and then neither had its first.
void write_journal(Transaction& tx, Ref<Local> local) {
  if (tx[local].source.is_cache() || tx[local].links == 0) return;
  const Ref<Entry> first = tx[local].first_name;
  write_journal(tx, first);
  if (const Ref<Entry> second = tx[first].next_name; second && tx[second].journal == 0) write_name(tx, second);
}

void write_journal(Transaction& tx, Ref<Directory> ref) {
  using Stored = journal::Directory;
  const Directory& directory = tx[ref];
  const PackState pack = directory.pack;
  Stored record{.name = tx[directory.entry].serial,
                .mode = directory.mode,
                .owner = directory.owner,
                .group = directory.group,
                .atime = directory.atime,
                .mtime = directory.mtime};
  record.label.flags = flag_if(directory.times.are_own(), Stored::has_own_times) |
                       flag_if(directory.times.are_dirty(), Stored::has_dirty_times) |
                       flag_if(directory.base_mode.is_widened(), Stored::is_mode_widened) |
                       flag_if(directory.has_default_acl(), Stored::has_default_acl) |
                       flag_if(directory.has_movers_changes, Stored::has_movers_changes) |
                       flag_if(pack.has_archive(), Stored::has_archive) | flag_if(pack.is_sealed(), Stored::is_sealed) |
                       flag_if(pack.is_incomplete(), Stored::is_incomplete) |
                       flag_if(pack.is_changed(), Stored::is_changed) |
                       flag_if(pack.is_being_packed(), Stored::is_being_packed);
  put(tx, ref, Image{record});
}

void write_journal(Transaction& tx, Ref<Temporary> ref) {
  const Temporary& temporary = tx[ref];
  put(tx, ref,
      Image{journal::Temporary{.id = temporary.serial,
                               .directory = temporary.directory.serial,
                               .target = temporary.target.serial,
                               .lock_holder = temporary.lock_holder,
                               .version = stored(temporary.version),
                               .lock_key = temporary.lock_key}});
}

void write_journal(Transaction& tx) {
  using journal::Run;
  const State& state = tx.table().state();
  Run run{.end = state.journal_top * kAlignment, .abandoned_since = state.floor_since, .abandoned_at = state.floor};
  if (state.abandoned_since != 0) {
    run.abandoned_since = state.floor != 0 ? std::min(state.floor_since, state.abandoned_since) : state.abandoned_since;
    run.abandoned_at = state.abandoned_at;
  }
  run.label.flags =
      flag_if(state.phase == Phase::over, Run::is_over) | flag_if(state.integrity.is_suspect(), Run::is_suspect) |
      flag_if(state.integrity.has_lost_files(), Run::has_lost_files) |
      flag_if(state.pass_through_unsynced, Run::has_unsynced_pass_through) |
      flag_if(state.packing == Packing::clearing_up, Run::is_clearing_packs) |
      flag_if(state.packing == Packing::over, Run::has_cleared_packs) |
      flag_if(state.has_untracked_writes, Run::has_untracked_writes) | flag_if(state.last_heir != 0, Run::has_heirs) |
      flag_if(state.journal_lacks_records, Run::lacks_records);
  Image{run}.write(tx, kRunSlot);
}

JournalSlot write_journal(Transaction& tx, Handle<Entry> source, Handle<Entry> target) {
  Image image{journal::Rename{.source = source.serial, .target = target.serial}};
  const JournalSlot slot = take_slot(tx, image.units());
  if (slot != 0) image.write(tx, slot);
  return slot;
}

void erase_from_journal(Transaction& tx, JournalSlot slot) {
  if (slot == 0) return;
  const size_t units = read_as_free(tx.table(), slot).label.units;
  JournalSlot& free = tx.edit_field(tx.table().header().free_journal_slots[units]);
  Image{journal::Free{.next = std::exchange(free, slot)}, {}, units * kAlignment}.write(tx, slot);
}

}  // namespace sea::view
