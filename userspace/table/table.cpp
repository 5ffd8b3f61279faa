#include "table/table.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <cstddef>

#include "support/fd.h"

namespace sea::view {
namespace {

constexpr size_t kSmallestMapping = 16 << 20;
constexpr size_t kLargestTable = size_t{32} << 30;
// The table grows well before it must, so that a full tier leaves the mover time to make room.
constexpr size_t kComfortableSpare = 256 << 10;
constexpr size_t kEssentialSpare = 4 << 10;
constexpr size_t kMoversSpare = 64 << 10;

constinit thread_local int signal_holds = 0;
constinit thread_local bool in_transaction = false;

// Follows the saved bytes in the undo log, which is read backwards.
struct UndoMark {
  uint64_t offset : 48;
  uint64_t size : 16;
};

constexpr size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

size_t bytes_class(size_t size) { return std::bit_width((std::max(size, kCellBytes) - 1) / kCellBytes); }

void make_robust(pthread_mutex_t& mutex) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&mutex, &attributes);
}

bool is_through_supervisor(std::string_view name) { return starts_with(name, "/proc/"); }

[[gnu::hot]] Fd open_table(std::string_view name, int flags) {
  TierPath path{name};
  if (is_through_supervisor(name)) return Fd{sys::open(AT_FDCWD, path.c_str(), O_RDWR | O_CLOEXEC)};
  path << kTableName;
  return Fd{sys::open(AT_FDCWD, path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0600)};
}

// Storage comes first, since touching a mapped hole on a full file system raises SIGBUS.
int give_storage(int fd, size_t from, size_t to) {
  const int result = sys::status(SYS_fallocate, fd, 0, from, to - from);
  if (result != -EOPNOTSUPP) return result;
  static constexpr std::array<char, 4096> kZeros{};
  for (; from < to; from += kZeros.size()) {
    if (sys::call(SYS_pwrite64, fd, kZeros.data(), kZeros.size(), from) != long{kZeros.size()}) return -ENOSPC;
  }
  return 0;
}

}  // namespace

[[gnu::hot]] SignalsHeld::SignalsHeld() {
  const uint64_t all = ~uint64_t{0};
  if (signal_holds == 0) sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before_, sizeof all);
  ++signal_holds;
}

[[gnu::hot]] SignalsHeld::~SignalsHeld() {
  if (--signal_holds == 0) sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &before_, nullptr, sizeof before_);
}

[[gnu::hot]] int Table::map(int fd, size_t size) {
  first_size_ = std::max(kSmallestMapping, std::bit_ceil(size + 1));
  const long address = sys::call(SYS_mmap, nullptr, first_size_, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (address < 0) return static_cast<int>(address);
  header_ = reinterpret_cast<Header*>(address);
  mapping_.store(address | std::countr_zero(first_size_));
  return 0;
}

int Table::create(std::string_view run_directory, uint32_t buckets) {
  if (run_directory.size() >= directory_.size()) return -ENAMETOOLONG;
  const Fd file = open_table(run_directory, O_CREAT | O_EXCL);
  if (!file) return file.get();
  const size_t bucket_bytes = buckets * sizeof(uint32_t);
  const size_t first_bucket = round_up(sizeof(Header), 4096);
  const size_t capacity = round_up(first_bucket + 2 * bucket_bytes + 2 * kComfortableSpare, 4096);
  if (const int error = give_storage(file.get(), 0, capacity)) return error;
  if (const int error = map(file.get(), capacity)) return error;
  *std::copy(run_directory.begin(), run_directory.end(), directory_.data()) = '\0';

  header_->format_version = kFormatVersion;
  header_->capacity = capacity;
  header_->settings.bucket_mask = buckets - 1;
  header_->settings.name_buckets = static_cast<uint32_t>(first_bucket / kCellBytes);
  header_->settings.inode_buckets = static_cast<uint32_t>((first_bucket + bucket_bytes) / kCellBytes);
  header_->state.top = static_cast<uint32_t>((first_bucket + 2 * bucket_bytes) / kCellBytes);
  reset_locks();
  return 0;
}

void Table::seal() { header_->magic = kMagic; }

[[gnu::hot]] int Table::attach(std::string_view name) {
  if (name.size() >= directory_.size()) return -ENAMETOOLONG;
  const Fd file = open_table(name, 0);
  if (!file) return file.get();
  struct stat status {};
  if (const int error = sys::fstat(file.get(), status)) return error;
  if (status.st_uid != sys::call(SYS_geteuid)) return -EPERM;  // on another node, anyone could have made it
  if (status.st_size < static_cast<off_t>(sizeof(Header))) return -EPROTO;
  if (const int error = map(file.get(), status.st_size)) return error;
  // It may have grown since the fstat, so only a second look can show that it was cut short.
  const auto capacity = static_cast<off_t>(header_->capacity.load());
  const bool whole = capacity <= status.st_size || (sys::fstat(file.get(), status) == 0 && capacity <= status.st_size);
  const int error = header_->magic != kMagic                    ? -EPROTO
                    : header_->format_version != kFormatVersion ? -EPROTONOSUPPORT
                    : !whole                                    ? -EPROTO
                                                                : 0;
  if (error == 0 && is_through_supervisor(name)) name = (*this)[settings().tiers[0].path];
  *std::copy(name.begin(), name.end(), directory_.data()) = '\0';
  if (error != 0) detach();
  return error;
}

[[gnu::hot]] TierPath Table::name_for_children() const {
  TierPath name{directory()};
  name << kTableName;
  struct stat status {};
  if (sys::stat(AT_FDCWD, name.c_str(), status) != -ENOENT) return TierPath{directory()};
  name = TierPath{"/proc/"};
  name.number(settings().supervisor) << "/fd/";
  return name.number(settings().table_descriptor);
}

void Table::reset_locks() {
  make_robust(header_->lock);
  make_robust(header_->carrying_locks);
  header_->lock_carrier = 0;
  for (ClientSlot& slot : header_->client_slots) make_robust(slot.alive);
}

void Table::detach() {
  if (header_ == nullptr) return;
  if (bytes() != reinterpret_cast<char*>(header_)) sys::call(SYS_munmap, bytes(), size_t{1} << (mapping_ & kSizeBits));
  sys::call(SYS_munmap, header_, first_size_);
  header_ = nullptr;
  mapping_ = 0;
}

uint32_t Table::new_serial() {
  const uint32_t serial = ++header_->last_serial;
  return serial != 0 ? serial : ++header_->last_serial;
}

// Runs under the lock, so no other thread is doing the same.
bool Table::extend_mapping() {
  const size_t size = std::bit_ceil(header_->capacity + 1);
  // An old size of zero maps the same file again, which needs neither a descriptor nor the file's name.
  long address = sys::call(SYS_mremap, header_, 0, size, MREMAP_MAYMOVE);
  if (address < 0) {
    const Fd file = open_table(name_for_children().view(), 0);
    address = sys::call(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  }
  if (address < 0) return false;
  const uintptr_t earlier = mapping_.exchange(address | std::countr_zero(size), std::memory_order_release);
  // It stays valid for threads that are using it, but its pages would count twice in this process's size.
  sys::call(SYS_madvise, earlier & ~kSizeBits, size_t{1} << (earlier & kSizeBits), MADV_DONTNEED);
  return true;
}

bool Table::grow(size_t by) {
  const size_t from = header_->capacity;
  const size_t to = round_up(from + by, 4096);
  rlimit file_size{};
  sys::call(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &file_size);
  if (to > kLargestTable || to > file_size.rlim_cur) return false;  // past the limit lies SIGXFSZ
  const Fd file = open_table(name_for_children().view(), 0);
  if (!file || give_storage(file.get(), from, to) != 0) return false;
  header_->capacity = to;
  return fully_mapped() || extend_mapping();
}

Transaction::Transaction(Table& table) : table_{table} {
  Header& header = table.header();
  // It is held for microseconds, which is less than sleeping and being woken would cost.
  constexpr Nanoseconds kLongestSpin = 30'000;
  int result = pthread_mutex_trylock(&header.lock);
  for (const Nanoseconds end = result == EBUSY ? sys::now() + kLongestSpin : 0; result == EBUSY && sys::now() < end;)
    result = pthread_mutex_trylock(&header.lock);
  if (result == EBUSY) result = pthread_mutex_lock(&header.lock);
  if (result == EOWNERDEAD) pthread_mutex_consistent(&header.lock);
  in_transaction = true;
  // Without the address space to see the whole table, this process could only damage it.
  if (!table.fully_mapped() && !table.extend_mapping()) __builtin_trap();
  if (header.sequence.load(std::memory_order_relaxed) % 2 != 0) roll_back();
}

Transaction::~Transaction() {
  commit();
  in_transaction = false;
  pthread_mutex_unlock(&table_.header().lock);
  if (ring_) ring_doorbell(table_.header());
  unlink_pending();
}

bool Transaction::is_open_on_this_thread() { return in_transaction; }

void Transaction::roll_back() {
  Header& header = table_.header();
  for (size_t end = std::min<size_t>(header.undo_size, header.undo.size()); end >= sizeof(UndoMark);) {
    UndoMark mark{};
    std::memcpy(&mark, &header.undo[end - sizeof mark], sizeof mark);
    const size_t step = sizeof mark + round_up(mark.size, sizeof mark);
    if (step > end || mark.offset + size_t{mark.size} > header.capacity) break;
    end -= step;
    std::memcpy(table_.bytes() + mark.offset, &header.undo[end], mark.size);
  }
  writing_ = true;
  commit();
}

char* Transaction::save(size_t offset, size_t size) {
  Header& header = table_.header();
  if (!writing_) {
    writing_ = true;
    header.sequence.fetch_add(1);  // a full barrier: readers see it before any of the writes
  }
  const size_t start = header.undo_size.load(std::memory_order_relaxed);
  const size_t end = start + round_up(size, sizeof(UndoMark)) + sizeof(UndoMark);
  if (offset == 0 || end > header.undo.size()) __builtin_trap();  // a bug; dying here leaves the table whole
  const UndoMark mark{offset & 0xffffffffffff, size & 0xffff};
  char* target = table_.bytes() + offset;
  std::memcpy(&header.undo[start], target, size);
  std::memcpy(&header.undo[end - sizeof mark], &mark, sizeof mark);
  // Only our own death reads the log, so it is enough that the compiler keeps the order: log, length, edit.
  header.undo_size.store(static_cast<uint32_t>(end), std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return target;
}

void Transaction::commit() {
  if (!writing_) return;
  Header& header = table_.header();
  header.undo_size.store(0, std::memory_order_release);
  header.sequence.fetch_add(1, std::memory_order_release);
  writing_ = state_saved_ = false;
  if (pending_count_ > pending_unlinks_.size() / 2) unlink_pending();
}

State& Transaction::edit_state() {
  State& state = table_.header().state;
  if (!state_saved_) edit_field(state);
  state_saved_ = true;
  return state;
}

uint32_t& Transaction::edit_bucket(uint32_t array, uint64_t hash) {
  return *reinterpret_cast<uint32_t*>(save(table_.bucket_offset(array, hash), sizeof(uint32_t)));
}

bool Transaction::has_spare(size_t bytes) {
  const auto spare = [this] { return table_.header().capacity - table_.state().top * kCellBytes; };
  if (spare() < bytes + kComfortableSpare) table_.grow(std::max(kComfortableSpare, table_.header().capacity / 16));
  return spare() >= bytes;
}

bool Transaction::reserve() { return has_spare(kEssentialSpare); }

// Each file that reaches the base needs an inode mapping there.
bool Transaction::admit() { return has_spare(kMoversSpare + table_.state().locals * sizeof(InodeMapping)); }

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
  std::memcpy(save(cell * kCellBytes, sizeof link), &link, sizeof link);
  state.free_cells[pool] = cell;
}

Bytes Transaction::store(std::string_view bytes) {
  if (bytes.empty()) return {};
  const size_t size_class = bytes_class(bytes.size());
  const uint32_t cell = take(static_cast<size_t>(Pool::smallest_bytes) + size_class, kCellBytes << size_class);
  std::memcpy(save(cell * kCellBytes, bytes.size()), bytes.data(), bytes.size());
  return {cell, static_cast<uint32_t>(bytes.size())};
}

void Transaction::release(Bytes bytes) {
  if (bytes.cell != 0) give(static_cast<size_t>(Pool::smallest_bytes) + bytes_class(bytes.size), bytes.cell);
}

Bytes Transaction::store_for_good(std::string_view bytes) {
  Header& header = table_.header();
  if (const size_t size = round_up(bytes.size() + 1, kCellBytes);
      !bytes.empty() && size <= header.texts.size() - header.texts_used) {
    char* place =
        &header.texts[std::exchange(edit_field(header.texts_used), header.texts_used + static_cast<uint32_t>(size))];
    *std::copy(bytes.begin(), bytes.end(), place) = '\0';
    return {static_cast<uint32_t>((place - reinterpret_cast<char*>(&header)) / kCellBytes),
            static_cast<uint32_t>(bytes.size())};
  }
  if (bytes.empty() || !table_.grow(bytes.size() + 1)) return {};
  State& state = edit_state();
  const Bytes stored{state.top, static_cast<uint32_t>(bytes.size())};
  // The extra byte stays zero, so that the text is also a C string.
  state.top += static_cast<uint32_t>(round_up(bytes.size() + 1, kCellBytes) / kCellBytes);
  std::memcpy(table_.bytes() + stored.cell * kCellBytes, bytes.data(), bytes.size());
  return stored;
}

void Transaction::delete_later(Handle<Local> local, uint8_t tier, Kind kind) {
  // One that finds no place here is an orphan, and goes with the run's directory.
  if (pending_count_ < pending_unlinks_.size()) pending_unlinks_[pending_count_++] = {local, tier, kind};
}

void Transaction::unlink_pending() {
  for (; pending_count_ > 0; --pending_count_) {
    const PendingUnlink& pending = pending_unlinks_[pending_count_ - 1];
    sys::unlink(AT_FDCWD, path_in_tier(table_, pending.local, pending.tier, pending.kind).c_str(),
                pending.kind == Kind::directory ? AT_REMOVEDIR : 0);
  }
}

TierPath path_in_tier(const Table& table, Handle<Local> local, uint8_t tier, Kind kind) {
  TierPath path{table[table.settings().tiers[tier % kMaxTiers].path]};
  path << (kind == Kind::directory ? kPlaceholdersName : kFilesName) << "/";
  path.number(local.ref.cell, 16) << "-";
  path.number(local.serial, 16);
  return path;
}

void ring_doorbell(Header& header) {
  ++header.doorbell;
  sys::wake_all(header.doorbell);
}

}  // namespace sea::view
