#include "table/transaction.h"

#include <algorithm>
#include <bit>

#include "table/invariants.h"

namespace sea::view {
namespace {

using journal::UndoMark;

// The files grow well before they must, so that a full tier leaves the mover time to make room.
constexpr size_t kComfortableSpare = 128 << 10;
constexpr size_t kEssentialSpare = 4 << 10;
constexpr size_t kMoversSpare = 32 << 10;
// Few enough that the comfortable spare lasts from one release of the lock to the next.
constexpr uint32_t kStepsUnderLock = 128;

constinit thread_local bool in_transaction = false;

size_t bytes_class(size_t size) { return std::bit_width((std::max(size, kCellBytes) - 1) / kCellBytes); }

// Each file that reaches the base needs an inode mapping there, and its times.
size_t movers_share(const Table& table) {
  return kMoversSpare + table.state().locals_awaiting_mappings * (sizeof(InodeMapping) + sizeof(ShownTimes));
}

// The lock is held for microseconds, which is less than sleeping and being woken would cost.
void acquire(SharedMutex& lock) {
  constexpr Nanoseconds kLongestSpin = 30'000;
  if (lock.try_lock()) return;
  for (const Nanoseconds end = sys::now() + kLongestSpin; sys::now() < end;) {
    if (lock.try_lock()) return;
  }
  lock.lock();
}

}  // namespace

void Transaction::lock() {
  Header& header = table_.header();
  for (;; header.lock.unlock()) {
    table_.keep_spare(Table::File::table, movers_share(table_) + kComfortableSpare);
    table_.keep_spare(Table::File::journal, kMoversSpare + kComfortableSpare);
    acquire(header.lock);
    if (table_.is_fully_mapped(Table::File::table) && table_.is_fully_mapped(Table::File::journal)) break;
  }
  in_transaction = true;
  now_ = 0;
  if (header.sequence.load(std::memory_order_relaxed) % 2 != 0) roll_back();
}

void Transaction::unlock() {
  commit();
  in_transaction = false;
  table_.header().lock.unlock();
  if (std::exchange(ring_, false)) ring_doorbell(table_.header());
  while (unlink_count_ > 0) unlink_from_tier(table_, unlinks_[--unlink_count_]);
}

bool Transaction::yield() {
  commit();
  if (++steps_ % kStepsUnderLock != 0 && unlink_count_ < unlinks_.size() / 2) return false;
  const bool has_sleepers = table_.header().lock.may_have_sleepers();
  unlock();
  if (has_sleepers) sys::sleep(kMillisecond / 50);  // or this thread would have the lock back before they woke
  lock();
  return true;
}

bool Transaction::is_open_on_this_thread() { return in_transaction; }

journal::Head& Transaction::undo_log() const {
  return *reinterpret_cast<journal::Head*>(table_.bytes(Table::File::journal));
}

void Transaction::roll_back() {
  const journal::Head& log = undo_log();
  const size_t size = std::min<size_t>(log.undo_size, log.undo.size());
  journal::for_each_undo_mark(log.undo.data(), size, [&](UndoMark mark, const char* saved) {
    const Table::File file = mark.target == UndoMark::kJournal ? Table::File::journal : Table::File::table;
    if (mark.offset + size_t{mark.size} <= table_.capacity(file))
      std::memcpy(table_.bytes(file) + mark.offset, saved, mark.size);
  });
  end_writing();
}

char* Transaction::save(uint8_t target, size_t offset, size_t size) {
  if (!std::exchange(writing_, true))
    table_.header().sequence.fetch_add(1);  // a full barrier: readers see it before any of the writes
  journal::Head& log = undo_log();
  const size_t start = log.undo_size.load(std::memory_order_relaxed);
  const size_t end = start + round_up(size, sizeof(UndoMark)) + sizeof(UndoMark);
  if (offset == 0 || end > log.undo.size()) __builtin_trap();  // a bug; dying here leaves the table whole
  const UndoMark mark{offset & 0xffffffffff, size & 0xffff, target};
  char* place = table_.bytes(target == UndoMark::kJournal ? Table::File::journal : Table::File::table) + offset;
  std::memcpy(&log.undo[start], place, size);
  std::memcpy(&log.undo[end - sizeof mark], &mark, sizeof mark);
  // Only our own death reads the log, so it is enough that the compiler keeps the order: log, length, edit.
  log.undo_size.store(static_cast<uint32_t>(end), std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return place;
}

char* Transaction::save_record(Pool pool, uint32_t cell, size_t size) {
  uint32_t* const end = saved_cells_.data() + saved_count_;
  if (std::find(saved_cells_.data(), end, cell) != end) return table_.bytes() + cell * kCellBytes;
  if (saved_count_ < saved_cells_.size()) saved_cells_[saved_count_++] = cell;
  return save(kOtherBytes + 1 + static_cast<uint8_t>(pool), cell * kCellBytes, size);
}

// The undo log doubles as the list of edited records. Those that have been freed since are left out.
template <class Visit>
void Transaction::for_each_edited(const Visit& visit) {
  const journal::Head& log = undo_log();
  journal::for_each_undo_mark(log.undo.data(), log.undo_size, [&](UndoMark mark, const char*) {
    const auto cell = static_cast<uint32_t>(mark.offset / kCellBytes);
    if (mark.target <= kOtherBytes || table_[Ref<uint32_t>{cell}] == 0) return;
    const auto pool = static_cast<Pool>(mark.target - kOtherBytes - 1);
    if (pool == Pool::entry) visit(Ref<Entry>{cell});
    if (pool == Pool::local) visit(Ref<Local>{cell});
    if (pool == Pool::directory) visit(Ref<Directory>{cell});
    if (pool == Pool::temporary) visit(Ref<Temporary>{cell});
  });
}

void Transaction::commit() {
  if (!writing_) return;
  for_each_edited([&](auto ref) { write_journal(*this, ref); });
  if (state_saved_) write_journal(*this);
  if (checks_are_enabled()) for_each_edited([&](auto ref) { check_invariants(table_, ref); });
  end_writing();
}

void Transaction::end_writing() {
  undo_log().undo_size.store(0, std::memory_order_release);
  table_.header().sequence.fetch_add(1, std::memory_order_release);
  writing_ = state_saved_ = false;
  saved_count_ = 0;
}

State& Transaction::edit_state() {
  State& state = table_.header().state;
  if (!std::exchange(state_saved_, true)) edit_field(state);
  return state;
}

uint32_t& Transaction::edit_bucket(uint32_t array, uint64_t hash) {
  return *reinterpret_cast<uint32_t*>(save(kOtherBytes, table_.bucket_offset(array, hash), sizeof(uint32_t)));
}

bool Transaction::reserve() const { return table_.spare(Table::File::table) >= kEssentialSpare; }

bool Transaction::admit() const {
  return table_.spare(Table::File::table) >= movers_share(table_) && table_.spare(Table::File::journal) >= kMoversSpare;
}

// A free cell is two words: a zero, where a record's serial would be, and the next free cell.
using FreeCell = std::array<uint32_t, 2>;

uint32_t Transaction::take(size_t pool, size_t size) {
  State& state = edit_state();
  uint32_t cell = state.free_cells[pool];
  if (cell != 0) {
    FreeCell link{};
    std::memcpy(&link, table_.bytes() + cell * kCellBytes, sizeof link);
    state.free_cells[pool] = link[1];
  } else {
    cell = state.top;
    state.top += static_cast<uint32_t>(round_up(size, kCellBytes) / kCellBytes);
  }
  return cell;
}

void Transaction::give(size_t pool, uint32_t cell) {
  State& state = edit_state();
  const FreeCell link{0, state.free_cells[pool]};
  std::memcpy(save(kOtherBytes, cell * kCellBytes, sizeof link), &link, sizeof link);
  state.free_cells[pool] = cell;
}

Bytes Transaction::store(std::string_view bytes) {
  if (bytes.empty()) return {};
  const size_t size_class = bytes_class(bytes.size());
  const uint32_t cell = take(static_cast<size_t>(Pool::smallest_bytes) + size_class, kCellBytes << size_class);
  std::memcpy(save(kOtherBytes, cell * kCellBytes, bytes.size()), bytes.data(), bytes.size());
  return {cell, static_cast<uint32_t>(bytes.size())};
}

void Transaction::release(Bytes bytes) {
  if (bytes.cell != 0) give(static_cast<size_t>(Pool::smallest_bytes) + bytes_class(bytes.size), bytes.cell);
}

bool Transaction::unlink_later(const TierFile& file) {
  if (unlink_count_ == unlinks_.size()) return false;
  unlinks_[unlink_count_++] = file;
  return true;
}

}  // namespace sea::view
