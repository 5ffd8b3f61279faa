#pragma once

#include "table/journal.h"
#include "table/table.h"

namespace sea::view {

// Holds the table's lock. All that is edited between two commits happens, or none of it does.
class Transaction {
 public:
  explicit Transaction(Table& table) : table_{table} { lock(); }
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction() { unlock(); }

  static bool is_open_on_this_thread();
  [[nodiscard]] Table& table() const { return table_; }
  template <class Key>
  decltype(auto) operator[](Key key) const {
    return table_[key];
  }

  template <class Record>
  Record& edit(Ref<Record> ref) {
    return *reinterpret_cast<Record*>(save_record(Record::kPool, ref.cell, sizeof(Record)));
  }
  State& edit_state();
  uint32_t& edit_bucket(uint32_t array, uint64_t hash);
  // For a field of the header.
  template <class Field>
  Field& edit_field(Field& field) {
    save(kOtherBytes, reinterpret_cast<char*>(&field) - reinterpret_cast<char*>(table_.header_), sizeof(Field));
    return field;
  }
  char* edit_journal(JournalSlot slot, size_t size) {
    return save(journal::UndoMark::kJournal, slot * journal::kAlignment, size);
  }

  // Whether there is room for one operation's records. Allocation cannot fail after this has said so.
  [[nodiscard]] bool reserve() const;
  // The same for new work of the job's, which must leave the mover enough to flush all that is local.
  [[nodiscard]] bool admit() const;
  template <class Record>
  Ref<Record> allocate() {
    const Ref<Record> ref{take(static_cast<size_t>(Record::kPool), sizeof(Record))};
    edit(ref) = Record{};
    return ref;
  }
  template <class Record>
  void release(Ref<Record> ref) {
    if constexpr (requires { table_[ref].journal; }) erase_from_journal(*this, table_[ref].journal);
    give(static_cast<size_t>(Record::kPool), ref.cell);
  }
  // Up to kMaxCellBytes.
  Bytes store(std::string_view bytes);
  void release(Bytes bytes);

  // Removes a tier's file once the lock is free. False if too many are waiting for that.
  [[nodiscard]] bool unlink_later(const TierFile& file);
  void ring_later() { ring_ = true; }
  // A loop over many records commits after each, which also keeps the undo log short.
  void commit();
  // Commits, and now and then lets others have the lock. True if it did: any record may then have changed or gone.
  bool yield();
  Nanoseconds now() { return now_ != 0 ? now_ : now_ = sys::now(); }

 private:
  // In an undo mark, what it belongs to. Each pool has a number after this one.
  static constexpr uint8_t kOtherBytes = 1;

  void lock();
  void unlock();
  [[nodiscard]] journal::Head& undo_log() const;
  char* save(uint8_t target, size_t offset, size_t size);
  char* save_record(Pool pool, uint32_t cell, size_t size);
  template <class Visit>
  void for_each_edited(const Visit& visit);
  uint32_t take(size_t pool, size_t size);
  void give(size_t pool, uint32_t cell);
  void roll_back();
  void end_writing();

  SignalsHeld signals_;
  Table& table_;
  Nanoseconds now_ = 0;
  bool writing_ = false;
  bool state_saved_ = false;
  bool ring_ = false;
  uint32_t steps_ = 0;
  uint32_t saved_count_ = 0;
  std::array<uint32_t, 8> saved_cells_;  // of the first records edited since the last commit
  uint32_t unlink_count_ = 0;
  std::array<TierFile, 8> unlinks_;
};

}  // namespace sea::view
