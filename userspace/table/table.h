// A run's table: one file in the first tier, mapped by every process of the run.
//
// Invariants:
//  1. Writers hold one robust lock and save what they overwrite in an undo log. Whoever inherits the lock
//     from a dead writer rolls the log back, so `kill -9` at any instruction leaves a consistent table.
//  2. Nothing touches the base, or waits for another process, under that lock.
//  3. Readers take no lock. They may see torn records, so every Ref is checked and every loop is bounded,
//     and they start again if a writer was active.
#pragma once

#include <csignal>
#include <string_view>

#include "table/header.h"

namespace sea::view {

// Keeps signal handlers, which may call back into the view, off this thread.
class SignalsHeld {
 public:
  SignalsHeld();
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld();

 private:
  uint64_t before_ = 0;
};

using TierPath = Text<kMaxTierPath + 112>;

class Table {
 public:
  // Each returns 0 or a negative error number. EPROTO: not a table. EPROTONOSUPPORT: a later format.
  int create(std::string_view run_directory, uint32_t buckets);
  // `name` is the run's directory, or what name_for_children() gave.
  int attach(std::string_view name);
  // The run's directory, or a way to the table through the supervisor if the tier has been wiped.
  [[nodiscard]] TierPath name_for_children() const;
  // Makes the table visible to attach(), once its settings are complete.
  void seal();
  // For a table that outlived the kernel which could have released its locks.
  void reset_locks();
  void detach();

  [[nodiscard]] Header& header() const { return *header_; }
  [[nodiscard]] const Settings& settings() const { return header_->settings; }
  [[nodiscard]] const State& state() const { return header_->state; }
  [[nodiscard]] std::string_view directory() const { return directory_.data(); }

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

  // Returns what `reader` makes of a consistent table. It may be run more than once.
  template <class Reader>
  auto read(const Reader& reader);

  uint32_t new_serial();

 private:
  friend class Transaction;
  static constexpr uintptr_t kSizeBits = 63;

  [[nodiscard]] char* bytes() const {
    return reinterpret_cast<char*>(mapping_.load(std::memory_order_acquire) & ~kSizeBits);
  }
  [[nodiscard]] char* locate(uint32_t cell, size_t size) const {
    const uintptr_t mapping = mapping_.load(std::memory_order_acquire);
    const size_t offset = cell * kCellBytes;
    const size_t end = offset + size;
    if (cell == 0 || end >> (mapping & kSizeBits) != 0 || end > header_->capacity.load(std::memory_order_relaxed)) {
      return nullptr;
    }
    return reinterpret_cast<char*>(mapping & ~kSizeBits) + offset;
  }
  [[nodiscard]] size_t bucket_offset(uint32_t array, uint64_t hash) const {
    return array * kCellBytes + (hash & settings().bucket_mask) * sizeof(uint32_t);
  }
  [[nodiscard]] bool fully_mapped() const {
    return header_->capacity.load(std::memory_order_relaxed) >>
               (mapping_.load(std::memory_order_relaxed) & kSizeBits) ==
           0;
  }
  int map(int fd, size_t size);
  bool extend_mapping();
  bool grow(size_t by);

  // The first mapping, which never moves: the kernel remembers the addresses of robust locks.
  Header* header_ = nullptr;
  size_t first_size_ = 0;
  // The latest mapping, with the logarithm of its size in the low bits. Earlier ones stay, for other threads.
  std::atomic<uintptr_t> mapping_{0};
  std::array<char, kMaxTierPath + 64> directory_{};
};

// Holds the table's lock. All that is edited between two commits happens, or none of it does.
class Transaction {
 public:
  explicit Transaction(Table& table);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  static bool is_open_on_this_thread();
  [[nodiscard]] Table& table() const { return table_; }
  template <class Key>
  decltype(auto) operator[](Key key) const {
    return table_[key];
  }

  template <class Record>
  Record& edit(Ref<Record> ref) {
    return *reinterpret_cast<Record*>(save(ref.cell * kCellBytes, sizeof(Record)));
  }
  State& edit_state();
  uint32_t& edit_bucket(uint32_t array, uint64_t hash);
  // For a field of the header.
  template <class Field>
  Field& edit_field(Field& field) {
    save(reinterpret_cast<char*>(&field) - reinterpret_cast<char*>(table_.header_), sizeof(Field));
    return field;
  }

  // Makes sure of room for one operation's records. Allocation cannot fail after it has succeeded.
  [[nodiscard]] bool reserve();
  // The same for new work of the job's, which must leave the mover enough to flush all that is local.
  [[nodiscard]] bool admit();
  template <class Record>
  Ref<Record> allocate() {
    const Ref<Record> ref{take(static_cast<size_t>(Record::kPool), sizeof(Record))};
    edit(ref) = Record{};
    return ref;
  }
  template <class Record>
  void release(Ref<Record> ref) {
    give(static_cast<size_t>(Record::kPool), ref.cell);
  }
  // Up to kMaxCellBytes.
  Bytes store(std::string_view bytes);
  void release(Bytes bytes);
  // Any size, for the life of the run. Empty if the table cannot grow.
  Bytes store_for_good(std::string_view bytes);

  // Removes a tier's file once the transaction is safe, and the lock is free if that can wait.
  void delete_later(Handle<Local> local, uint8_t tier, Kind kind);
  void ring_later() { ring_ = true; }
  // A loop over many records commits after each, which also keeps the undo log short.
  void commit();
  Nanoseconds now() { return now_ != 0 ? now_ : now_ = sys::now(); }

 private:
  struct PendingUnlink {
    Handle<Local> local;
    uint8_t tier;
    Kind kind;
  };

  char* save(size_t offset, size_t size);
  uint32_t take(size_t pool, size_t size);
  void give(size_t pool, uint32_t cell);
  bool has_spare(size_t bytes);
  void roll_back();
  void unlink_pending();

  SignalsHeld signals_;
  Table& table_;
  Nanoseconds now_ = 0;
  bool writing_ = false;
  bool state_saved_ = false;
  bool ring_ = false;
  size_t pending_count_ = 0;
  std::array<PendingUnlink, 8> pending_unlinks_;
};

template <class Reader>
auto Table::read(const Reader& reader) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    // Pairs with the release in commit(), so all of the last transaction is visible.
    const uint32_t sequence = header_->sequence.load(std::memory_order_acquire);
    if (sequence % 2 != 0 || !fully_mapped()) continue;
    auto result = reader();
#ifndef __SANITIZE_THREAD__  // which knows no fences; the supervisor reads the table on one thread
    std::atomic_thread_fence(std::memory_order_acquire);  // the reads above finish before the check below
#endif
    if (header_->sequence.load(std::memory_order_relaxed) == sequence) return result;
  }
  if (Transaction::is_open_on_this_thread()) return reader();
  const Transaction lock{*this};
  return reader();
}

// Where a Local's file, link or placeholder is.
TierPath path_in_tier(const Table& table, Handle<Local> local, uint8_t tier, Kind kind);

void ring_doorbell(Header& header);

}  // namespace sea::view
