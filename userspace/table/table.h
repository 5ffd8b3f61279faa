// A run's table and its journal: two files in the first tier, mapped by every process of the run.
//
// Invariants:
//  1. Writers hold one robust lock and save what they overwrite in an undo log (transaction.h). Whoever inherits the
//     lock from a dead writer rolls the log back, so `kill -9` at any instruction leaves both files consistent.
//  2. Nothing makes a system call under that lock, and a walk of the tree lets go of it now and then (walk.h).
//  3. Readers take no lock. They may see torn records, so every Ref is checked and every loop is bounded,
//     and they start again if a writer was active.
#pragma once

#include <optional>
#include <string_view>

#include "support/signals_held.h"
#include "table/header.h"
#include "table/mapped_file.h"

namespace sea::view {

using TierPath = Text<kMaxTierPath + 112>;

class Table {
 public:
  enum class File : uint8_t { table, journal };

  // Each returns 0 or a negative error number. EPROTO: not a table. EPROTONOSUPPORT: another version of Sea's.
  // A table that is created under a limit on the size of files gets fewer buckets, and no more room than is allowed.
  int create(std::string_view run_directory, uint32_t buckets);
  // The lowest such limit that leaves room for a table.
  static size_t smallest_size();
  // `name` is the run's directory, or what name_for_children() gave.
  int attach(std::string_view name);
  // The run's directory, or a way to the table through the supervisor if the tier has been wiped.
  [[nodiscard]] TierPath name_for_children() const;
  // Makes the table visible to attach(), once its settings are complete.
  void seal();
  void detach();

  [[nodiscard]] Header& header() const { return *header_; }
  [[nodiscard]] const Settings& settings() const { return header_->settings; }
  [[nodiscard]] const State& state() const { return header_->state; }
  [[nodiscard]] std::string_view directory() const { return directory_.data(); }
  // Whether this process reaches Sea's files as container_paths.h says.
  [[nodiscard]] bool is_in_container() const { return is_in_container_; }
  // The run's directory in a tier, as this process reaches it.
  [[nodiscard]] TierPath tier_directory(size_t tier) const;

  template <class Record>
  [[nodiscard]] const Record& operator[](Ref<Record> ref) const {
    static constexpr Record kNull{};
    const char* address = locate(ref.cell, sizeof(Record));
    return address != nullptr ? *reinterpret_cast<const Record*>(address) : kNull;
  }
  [[nodiscard]] std::string_view operator[](Bytes bytes) const {
    const char* address = locate(bytes.cell, bytes.size);
    return address != nullptr ? std::string_view{address, bytes.size} : std::string_view{};
  }
  template <class Record>
  [[nodiscard]] bool alive(Handle<Record> handle) const {
    return handle && (*this)[handle.ref].serial == handle.serial;
  }
  template <class Record>
  [[nodiscard]] Handle<Record> handle(Ref<Record> ref) const {
    return {ref, (*this)[ref].serial};
  }
  [[nodiscard]] uint32_t bucket(uint32_t array, uint64_t hash) const {
    return *reinterpret_cast<const uint32_t*>(bytes() + bucket_offset(array, hash));
  }

  [[nodiscard]] const char* journal_at(JournalSlot slot) const {
    return bytes(File::journal) + slot * journal::kAlignment;
  }

  // Returns what `reader` makes of a consistent table. It may be run more than once.
  template <class Reader>
  auto read(const Reader& reader);

  uint32_t new_serial();
  // Stores a text of any size for the life of the run, with a zero after it. Empty if the table cannot grow.
  Bytes store_for_good(std::string_view text);
  // The bytes of a file that no record has used yet.
  [[nodiscard]] size_t spare(File file) const;
  // The address space that the latest mappings take.
  [[nodiscard]] size_t mapped_bytes() const { return files_[0].span().size() + files_[1].span().size(); }
  // Comes before a process in another PID namespace takes any of the table's mutexes.
  void share_among_namespaces() const;

 private:
  friend class Transaction;

  [[nodiscard]] const MappedFile& mapped(File file) const { return files_[static_cast<size_t>(file)]; }
  [[nodiscard]] std::atomic<uint64_t>& capacity(File file) const {
    return header_->capacity[static_cast<size_t>(file)];
  }
  [[nodiscard]] char* bytes(File file = File::table) const { return mapped(file).span().bytes(); }
  [[nodiscard]] char* locate(uint32_t cell, size_t size) const {
    const MappedFile::Span span = mapped(File::table).span();
    const size_t end = cell * kCellBytes + size;
    if (cell == 0 || end > span.size() || end > capacity(File::table).load(std::memory_order_relaxed)) return nullptr;
    return span.bytes() + cell * kCellBytes;
  }
  [[nodiscard]] size_t bucket_offset(uint32_t array, uint64_t hash) const {
    return array * kCellBytes + (hash & settings().bucket_mask) * sizeof(uint32_t);
  }
  [[nodiscard]] bool is_fully_mapped(File file) const {
    return capacity(file).load(std::memory_order_relaxed) <= mapped(file).span().size();
  }
  [[nodiscard]] Fd reopen(File file) const;
  // Grows a file, and this process's mapping of it, until that many bytes are spare. Never under the lock.
  void keep_spare(File file, size_t bytes);
  void read_under_lock(FunctionRef<void()> reader);

  Header* header_ = nullptr;
  std::array<MappedFile, 2> files_;
  std::array<char, kMaxTierPath + 64> directory_{};
  bool is_in_container_ = false;
};

template <class Reader>
auto Table::read(const Reader& reader) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    // Pairs with the release in commit(), so all of the last transaction is visible.
    const uint32_t sequence = header_->sequence.load(std::memory_order_acquire);
    if (sequence % 2 != 0 || !is_fully_mapped(File::table)) continue;
    auto result = reader();
#ifndef __SANITIZE_THREAD__  // which knows no fences; the supervisor reads the table on one thread
    std::atomic_thread_fence(std::memory_order_acquire);  // the reads above finish before the check below
#endif
    if (header_->sequence.load(std::memory_order_relaxed) == sequence) return result;
  }
  std::optional<decltype(reader())> result;
  read_under_lock([&] { result.emplace(reader()); });
  return std::move(*result);
}

// Where a Local's file, link or placeholder is.
TierPath path_in_tier(const Table& table, Handle<Local> local, uint8_t tier, Kind kind);

// Where the bytes are that the base had, of a local file that gathers patches. They stay in the tier where the file
// was at first, which the second finds.
TierPath original_of(const Table& table, uint32_t serial, uint8_t tier);
TierPath find_original(const Table& table, uint32_t serial);
void unlink_from_tier(const Table& table, const TierFile& file);

void ring_doorbell(Header& header);

}  // namespace sea::view
