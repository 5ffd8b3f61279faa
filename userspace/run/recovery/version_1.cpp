#include "run/recovery/version_1.h"

#include <pthread.h>

#include <set>

#include "table/header.h"

namespace sea::run {
namespace {

constexpr size_t kCell = 16;
constexpr size_t kMutex = sizeof(pthread_mutex_t);

// Places in the header.
constexpr size_t kFormat = 8, kSequence = 12, kCapacity = 16, kBudgets = 200, kEntryCount = 380, kPhase = 400,
                 kPacking = 401, kPassThroughUnsynced = 404, kTemporaries = 416, kRunId = 592, kBucketMask = 604,
                 kBuckets = 608, kBaseCount = 616, kTierCount = 620, kHasDirectRule = 624, kSupervisor = 628,
                 kStartedAt = 648, kHasPackRule = 728, kSpansNodes = 736, kRules = 752, kCommand = 784, kBootId = 800,
                 kTiers = 824, kBases = 1080, kUndoSize = 8272 + kMutex, kUndo = kUndoSize + 8, kUndoBytes = 32 << 10,
                 kClients = kUndo + kUndoBytes + kMutex + 1032, kClientBytes = kMutex + 312,
                 kHeaderBytes = 558272 + 130 * (kMutex - 40);

struct OldText {
  uint32_t cell, size;
};
struct OldHandle {
  uint32_t cell, serial;
};
struct OldEntry {
  uint32_t serial, parent, next_in_bucket, next_sibling, previous_sibling;
  OldText name;
  uint32_t position, directory, local, next_name, cache_file;
  journal::Kind on_base;
  uint8_t : 6, is_archive : 1, is_extending : 1;
  uint8_t lock;
  uint8_t removed : 1, flushed : 1, created : 1, must_persist : 1, : 1, written : 1, in_doubt : 1, foreign : 1;
  uint32_t listed_by;
  journal::Version version;
};
struct OldLocal {
  uint32_t serial, links, first_name, changes, truncations;
  journal::Kind kind;
  uint8_t tier;
  uint8_t data_dirty : 1, : 4, touched : 1, ever_flushed : 1, : 1;
  uint8_t widened : 1, : 5, lossy : 1, unpacked : 1;
  std::array<uint64_t, 6> unused;
  int64_t dirty_since;
};
struct OldDirectory {
  uint32_t first_child, last_position, children, misses, temporaries, mode, owner, group, links;
  uint8_t write_error;
  uint8_t : 2, own_times : 1, dirty_times : 1, widened : 1, large_acl : 1, : 1, changed : 1;
  uint8_t sealed : 1, being_packed : 1, has_archive : 1, incomplete : 1;
  OldText default_acl;
  std::array<uint64_t, 5> unused;
  int64_t atime, mtime;
};
struct OldTemporary {
  uint32_t serial, next, previous;
  OldHandle directory, target;
  journal::Version version;
};
static_assert(offsetof(OldEntry, version) == 56 && offsetof(OldLocal, dirty_since) == 72 &&
              offsetof(OldDirectory, atime) == 88 && offsetof(OldTemporary, version) == 32);

using journal::flag_if;

// The table has no checksums, but its records lead to each other in several ways, and damage makes those disagree.
class OldTable {
 public:
  explicit OldTable(std::string bytes) : bytes_{std::move(bytes)} {}

  std::optional<StoredRun> read() {
    if (bytes_.size() < kHeaderBytes || at<uint64_t>(0) != view::kMagic || at<uint32_t>(kFormat) != 1) return {};
    if (at<uint32_t>(kSequence) % 2 != 0) roll_back();
    if (!read_settings()) return {};
    read_buckets();
    read_names();
    read_changes_in_doubt();
    run_.is_damaged |= at<uint64_t>(kCapacity) > bytes_.size() ||
                       run_.names.size() != at<uint32_t>(kEntryCount) + run_.manifest.bases.size();
    return std::move(run_);
  }

 private:
  // Zeros past the end.
  template <class Value>
  [[nodiscard]] Value at(size_t offset) const {
    Value value{};
    if (offset + sizeof value <= bytes_.size()) std::memcpy(&value, &bytes_[offset], sizeof value);
    return value;
  }
  template <class Record>
  [[nodiscard]] Record in(uint32_t cell) const {
    return cell != 0 ? at<Record>(cell * kCell) : Record{};
  }
  [[nodiscard]] std::string_view text(OldText place) const {
    return std::string_view{bytes_}.substr(std::min(place.cell * kCell, bytes_.size()), place.size);
  }
  [[nodiscard]] uint32_t id_of(OldHandle handle) const {
    const bool is_alive = ids_.contains(handle.cell) && in<OldEntry>(handle.cell).serial == handle.serial;
    return is_alive ? ids_.at(handle.cell) : 0;
  }

  void roll_back() {
    const std::string log = bytes_.substr(kUndo, std::min<size_t>(at<uint32_t>(kUndoSize), kUndoBytes));
    for (size_t end = log.size(); end >= 8;) {
      const auto mark = at<uint64_t>(kUndo + end - 8);
      const size_t offset = mark & 0xffffffffffff;
      const size_t size = mark >> 48;
      if (view::round_up(size, 8) + 8 > end || offset + size > bytes_.size()) break;
      end -= view::round_up(size, 8) + 8;
      log.copy(&bytes_[offset], size, end);
    }
  }

  bool read_settings() {
    using journal::Run;
    Manifest& manifest = run_.manifest;
    manifest = {at<uint64_t>(kRunId), at<int64_t>(kStartedAt), at<int32_t>(kSupervisor),
                std::string{text(at<OldText>(kBootId))}, std::string{text(at<OldText>(kCommand))}};
    for (size_t base = 0; base < std::min<size_t>(at<uint32_t>(kBaseCount), view::kMaxBases); ++base)
      manifest.bases.emplace_back(text(at<OldText>(kBases + 32 * base + 8)));
    for (size_t tier = 0; tier < std::min<size_t>(at<uint32_t>(kTierCount), view::kMaxTiers); ++tier) {
      manifest.directories.emplace_back(text(at<OldText>(kTiers + 32 * tier)));
      manifest.budgets.push_back(at<int64_t>(kBudgets + 8 * tier));
    }
    const std::string_view rules = text(at<OldText>(kRules));
    manifest.rules.resize(rules.size() / sizeof(RuleWord));
    rules.copy(reinterpret_cast<char*>(manifest.rules.data()), manifest.rules.size() * sizeof(RuleWord));
    manifest.has_direct_rule = at<uint32_t>(kHasDirectRule) != 0;
    manifest.has_pack_rule = at<uint64_t>(kHasPackRule) != 0;
    manifest.spans_nodes = at<uint64_t>(kSpansNodes) != 0;
    run_.run.label.flags = Run::has_heirs | flag_if(at<uint8_t>(kPhase) == 2, Run::is_over) |
                           flag_if(at<uint8_t>(kPacking) == 1, Run::is_clearing_packs) |
                           flag_if(at<uint8_t>(kPacking) == 2, Run::has_cleared_packs) |
                           flag_if(at<uint8_t>(kPassThroughUnsynced) != 0, Run::has_unsynced_pass_through);
    const auto is_path = [](const std::string& path) {
      return path.starts_with('/') && path.find('\0') == std::string::npos;
    };
    return std::ranges::all_of(manifest.bases, is_path) && std::ranges::all_of(manifest.directories, is_path) &&
           at<uint32_t>(kBucketMask) < bytes_.size() / 4;
  }

  // A name is in the bucket that its hash gives, which vouches for its text and its directory.
  void read_buckets() {
    const auto mask = at<uint32_t>(kBucketMask);
    for (size_t bucket = 0; bucket <= mask; ++bucket) {
      for (auto cell = at<uint32_t>(at<uint32_t>(kBuckets) * kCell + 4 * bucket);
           cell != 0 && seen_.insert(cell).second;) {
        const auto entry = in<OldEntry>(cell);
        if (entry.name.size <= NAME_MAX && (hash_bytes(text(entry.name), entry.parent) & mask) == bucket)
          children_.emplace(entry.parent, cell);
        cell = entry.next_in_bucket;
      }
    }
  }

  void read_names() {
    std::vector<uint32_t> cells;
    for (size_t base = 0; base < run_.manifest.bases.size(); ++base) {
      cells.push_back(at<OldHandle>(kBases + 32 * base).cell);
      ids_[cells.back()] = static_cast<uint32_t>(base + 1);
    }
    for (size_t index = 0; index < cells.size(); ++index) {
      const uint32_t cell = cells[index];
      const auto entry = in<OldEntry>(cell);
      const bool is_root = index < run_.manifest.bases.size();
      add_name(ids_[cell], is_root ? 0 : ids_[entry.parent], entry);
      // A name whose bucket is damaged is still among its siblings.
      std::set<uint32_t> siblings;
      for (uint32_t child = in<OldDirectory>(entry.directory).first_child;
           child != 0 && in<OldEntry>(child).parent == cell && siblings.insert(child).second;
           child = in<OldEntry>(child).next_sibling) {
        if (seen_.insert(child).second) children_.emplace(cell, child);
      }
      size_t count = 0;
      for (auto [child, end] = children_.equal_range(cell); child != end; ++child, ++count) {
        if (ids_.emplace(child->second, static_cast<uint32_t>(cells.size() + 1)).second) cells.push_back(child->second);
      }
      run_.is_damaged |= entry.serial == 0 || count != in<OldDirectory>(entry.directory).children;
    }
  }

  void add_name(uint32_t id, uint32_t parent, const OldEntry& entry) {
    using journal::Directory;
    using journal::File;
    using journal::Name;
    const auto local = in<OldLocal>(entry.local);
    Name name{.id = id, .parent = parent, .file = local.serial, .on_base = entry.on_base, .version = entry.version};
    name.label.flags = flag_if(entry.removed, Name::is_tombstone) | flag_if(entry.flushed, Name::is_flushed) |
                       flag_if(entry.is_archive, Name::is_archive) | flag_if(entry.created, Name::is_created) |
                       flag_if(entry.must_persist, Name::must_persist) | flag_if(entry.in_doubt, Name::is_creating) |
                       flag_if(entry.is_extending, Name::is_extending) | flag_if(entry.written, Name::is_written) |
                       flag_if(entry.foreign, Name::is_foreign);
    run_.names.emplace(parent,
                       StoredRun::Name{name, std::string{parent != 0 ? text(entry.name).substr(0, NAME_MAX + 1) : ""}});
    run_.is_damaged |= entry.local != 0 && (local.serial == 0 || local.links == 0);
    if (local.serial != 0) {
      run_.files[local.serial] = {.id = local.serial, .kind = local.kind, .tier = local.tier};
      run_.files[local.serial].label.flags =
          flag_if(local.dirty_since != 0, File::is_dirty) | flag_if(local.data_dirty, File::is_data_dirty) |
          flag_if(local.touched, File::is_touched) | flag_if(local.unpacked, File::is_unpacked) |
          flag_if(local.ever_flushed, File::ever_flushed) | flag_if(local.lossy, File::is_lossy) |
          flag_if(local.widened, File::is_mode_widened);
    }
    if (entry.directory == 0) return;
    const auto old = in<OldDirectory>(entry.directory);
    Directory& directory = run_.directories[id];
    directory = {
        .name = id, .mode = old.mode, .owner = old.owner, .group = old.group, .atime = old.atime, .mtime = old.mtime};
    directory.label.flags =
        flag_if(old.own_times, Directory::has_own_times | Directory::has_movers_changes) |
        flag_if(old.dirty_times, Directory::has_dirty_times) | flag_if(old.widened, Directory::is_mode_widened) |
        flag_if(old.changed, Directory::is_changed) |
        flag_if(old.large_acl || old.default_acl.size != 0, Directory::has_default_acl) |
        flag_if(old.sealed, Directory::is_sealed) | flag_if(old.being_packed, Directory::is_being_packed) |
        flag_if(old.has_archive, Directory::has_archive) | flag_if(old.incomplete, Directory::is_incomplete);
  }

  void read_changes_in_doubt() {
    for (auto cell = at<uint32_t>(kTemporaries); cell != 0 && seen_.insert(cell).second;
         cell = in<OldTemporary>(cell).next) {
      const auto old = in<OldTemporary>(cell);
      run_.temporaries.push_back(
          {.id = old.serial, .directory = id_of(old.directory), .target = id_of(old.target), .version = old.version});
    }
    for (size_t client = 1; client < 128; ++client) {
      const size_t locks = kClients + client * kClientBytes + kMutex;
      if (at<uint32_t>(locks + 16) != 0)
        run_.renames.push_back({.source = id_of(at<OldHandle>(locks)), .target = id_of(at<OldHandle>(locks + 8))});
    }
  }

  std::string bytes_;
  StoredRun run_;
  std::set<uint32_t> seen_;
  std::multimap<uint32_t, uint32_t> children_;  // cells, by their parent's
  std::map<uint32_t, uint32_t> ids_;            // of names, by cell
};

}  // namespace

std::optional<StoredRun> read_version_1(std::string table) { return OldTable{std::move(table)}.read(); }

}  // namespace sea::run
