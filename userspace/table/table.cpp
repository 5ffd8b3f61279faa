#include "table/table.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstddef>

#include "support/container_paths.h"
#include "table/invariants.h"
#include "table/transaction.h"
#include "table/unserved.h"

namespace sea::view {
namespace {

using File = Table::File;

constexpr size_t kPage = 4096;
constexpr size_t kLargestFile = (size_t{1} << 32) * kCellBytes - kPage;
constexpr size_t kLeastGrowth = 128 << 10;
constexpr uint32_t kFewestBuckets = 1 << 10;
constexpr size_t kFirstBucket = round_up(sizeof(Header), kPage);

size_t first_record_for(uint32_t buckets) { return kFirstBucket + 3 * sizeof(uint32_t) * buckets; }

// Past it lies SIGXFSZ.
size_t largest_allowed_size() {
  rlimit file_size{};
  sys::call(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &file_size);
  return std::min<size_t>(file_size.rlim_cur, kLargestFile) / kPage * kPage;
}

bool is_through_supervisor(std::string_view name) { return starts_with(name, "/proc/"); }

TierPath supervisors_descriptor(const Settings& settings, File file) {
  TierPath name{"/proc/"};
  name.number(settings.supervisor) << "/fd/";
  return name.number(settings.descriptors[static_cast<size_t>(file)]);
}

[[gnu::hot]] Fd open_in(std::string_view directory, File file, int flags) {
  TierPath path{directory};
  path << (file == File::table ? kTableName : kJournalName);
  return Fd{sys::open(AT_FDCWD, path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0600)};
}

Fd open_by_link(const TierPath& link) { return Fd{sys::open(AT_FDCWD, link.c_str(), O_RDWR | O_CLOEXEC)}; }

// Storage comes first, since touching a mapped hole on a full file system raises SIGBUS. Other processes may be giving
// the same storage, or using it already, so nothing is overwritten.
int give_storage(int fd, size_t from, size_t to) {
  const int result = sys::status(SYS_fallocate, fd, 0, from, to - from);
  if (result != -EOPNOTSUPP) return result;
  static constexpr std::array<char, kPage> kZeros{};
  sys::fcntl(fd, F_SETFL, O_APPEND);
  while (sys::seek(fd, 0, SEEK_END) < static_cast<long>(to)) {
    if (sys::call(SYS_write, fd, kZeros.data(), kZeros.size()) <= 0) return -ENOSPC;
  }
  return 0;
}

}  // namespace

size_t Table::smallest_size() { return round_up(first_record_for(kFewestBuckets), kPage) + kLeastGrowth; }

int Table::create(std::string_view run_directory, uint32_t buckets) {
  if (run_directory.size() >= directory_.size()) return -ENAMETOOLONG;
  const size_t limit = largest_allowed_size();
  if (limit < smallest_size()) return -EFBIG;
  while (buckets > kFewestBuckets && first_record_for(buckets) > limit / 2) buckets /= 2;
  const size_t bucket_bytes = buckets * sizeof(uint32_t);
  const size_t first_record = first_record_for(buckets);
  const std::array<size_t, 2> sizes{std::min(round_up(first_record, kPage) + 3 * kLeastGrowth, limit),
                                    sizeof(journal::Head) + kLeastGrowth + kLeastGrowth / 2};
  for (size_t index = 0; index < files_.size(); ++index) {
    const Fd file = open_in(run_directory, static_cast<File>(index), O_CREAT | O_EXCL);
    if (!file) return file.get();
    if (const int error = give_storage(file.get(), 0, sizes[index])) return error;
    if (const int error = files_[index].map(file.get(), sizes[index])) return error;
  }
  *std::copy(run_directory.begin(), run_directory.end(), directory_.data()) = '\0';

  header_ = reinterpret_cast<Header*>(bytes());
  header_->layout_version = kLayoutVersion;
  std::copy(sizes.begin(), sizes.end(), header_->capacity.begin());
  header_->settings.bucket_mask = buckets - 1;
  header_->settings.name_buckets = static_cast<uint32_t>(kFirstBucket / kCellBytes);
  header_->settings.local_buckets = static_cast<uint32_t>((kFirstBucket + bucket_bytes) / kCellBytes);
  header_->settings.inode_buckets = static_cast<uint32_t>((kFirstBucket + 2 * bucket_bytes) / kCellBytes);
  header_->state.top = static_cast<uint32_t>(first_record / kCellBytes);
  header_->state.journal_top = (sizeof(journal::Head) + sizeof(journal::Run)) / journal::kAlignment;
  header_->lock.initialise();
  header_->carrying_locks.initialise();
  for (ClientSlot& slot : header_->client_slots) slot.alive.initialise();
  header_->peers.alive.initialise();
  for (PeerSlot& slot : header_->peers.slots) slot.alive.initialise();
  auto& head = *reinterpret_cast<journal::Head*>(bytes(File::journal));
  head.magic = journal::kMagic;
  head.version = journal::kVersion;
  Transaction{*this}.edit_state().local_changes = 1;
  return 0;
}

void Table::seal() {
  header_->magic = kMagic;
  if (settings().checks_invariants) enable_checks();
}

[[gnu::hot]] int Table::attach(std::string_view name) {
  if (name.size() >= directory_.size()) return -ENAMETOOLONG;
  const bool is_wiped = is_through_supervisor(name);
  Fd file = is_wiped ? open_by_link(TierPath{name}) : open_in(name, File::table, 0);
  if (!file) return file.get();
  struct stat status {};
  if (const int error = sys::fstat(file.get(), status)) return error;
  if (status.st_uid != sys::call(SYS_geteuid)) return -EPERM;  // on another node, anyone could have made it
  if (status.st_size < static_cast<off_t>(sizeof(Header))) return -EPROTO;
  if (const int error = files_[0].map(file.get(), status.st_size)) return error;
  header_ = reinterpret_cast<Header*>(bytes());
  // It may have grown since the fstat, so only a second look can show that it was cut short.
  const auto size = static_cast<off_t>(capacity(File::table).load());
  const bool whole = size <= status.st_size || (sys::fstat(file.get(), status) == 0 && size <= status.st_size);
  int error = header_->magic != kMagic                    ? -EPROTO
              : header_->layout_version != kLayoutVersion ? -EPROTONOSUPPORT
              : !whole                                    ? -EPROTO
                                                          : 0;
  if (error == 0) {
    if (is_wiped) name = (*this)[settings().tiers[0].path];
    *std::copy(name.begin(), name.end(), directory_.data()) = '\0';
    is_in_container_ = is_within(name, kContainerPrefix);
    file = Fd{};  // the job may have only one descriptor to spare
    file = reopen(File::journal);
    error = file ? files_[1].map(file.get(), capacity(File::journal)) : file.get();
  }
  if (error != 0) detach();
  if (error == 0 && settings().checks_invariants) enable_checks();
  return error;
}

[[gnu::hot]] Fd Table::reopen(File file) const {
  Fd opened = open_in(directory(), file, 0);
  if (opened.get() != -ENOENT || is_in_container_) return opened;
  return open_by_link(supervisors_descriptor(settings(), file));
}

[[gnu::hot]] TierPath Table::name_for_children() const {
  TierPath name{directory()};
  name << kTableName;
  struct stat status {};
  return is_in_container_ || sys::stat(AT_FDCWD, name.c_str(), status) != -ENOENT
             ? TierPath{directory()}
             : supervisors_descriptor(settings(), File::table);
}

void Table::detach() {
  for (MappedFile& file : files_) file.unmap();
  header_ = nullptr;
}

uint32_t Table::new_serial() {
  const uint32_t serial = ++header_->last_serial;
  return serial != 0 ? serial : ++header_->last_serial;
}

Bytes Table::store_for_good(std::string_view text) {
  const size_t size = round_up(text.size() + 1, kCellBytes);
  if (text.empty()) return {};
  keep_spare(File::table, spare(File::table) + (size > header_->texts.size() ? size : 0));
  Transaction tx{*this};
  size_t offset = offsetof(Header, texts) + header_->texts_used;
  if (size <= header_->texts.size() - header_->texts_used) {
    tx.edit_field(header_->texts_used) += static_cast<uint32_t>(size);
  } else if (spare(File::table) >= size) {
    offset = state().top * kCellBytes;
    tx.edit_state().top += static_cast<uint32_t>(size / kCellBytes);
  } else {
    return {};
  }
  *std::copy(text.begin(), text.end(), bytes() + offset) = '\0';
  return {static_cast<uint32_t>(offset / kCellBytes), static_cast<uint32_t>(text.size())};
}

size_t Table::spare(File file) const {
  const size_t used = file == File::table ? state().top * kCellBytes : state().journal_top * journal::kAlignment;
  return std::max(std::min<size_t>(capacity(file), mapped(file).span().size()), used) - used;
}

void Table::share_among_namespaces() const {
  header_->lock.share_among_namespaces();
  header_->carrying_locks.share_among_namespaces();
  for (ClientSlot& slot : header_->client_slots) slot.alive.share_among_namespaces();
  header_->peers.alive.share_among_namespaces();
  for (PeerSlot& slot : header_->peers.slots) slot.alive.share_among_namespaces();
}

TierPath Table::tier_directory(size_t tier) const {
  TierPath path{is_in_container() ? kContainerPrefix : ""};
  path << (*this)[settings().tiers[tier % kMaxTiers].path];
  return path;
}

void Table::keep_spare(File file, size_t bytes) {
  MappedFile& mapping = files_[static_cast<size_t>(file)];
  const auto open = [&] { return reopen(file); };
  // Without the address space to see the whole file, this process could only damage it.
  if (!is_fully_mapped(file) && !mapping.extend(capacity(file), open)) {
    note_unserved(directory(), -ENOMEM);
    __builtin_trap();
  }
  uint64_t from = capacity(file);
  const size_t has = spare(file);
  if (has >= bytes) return;
  const size_t to =
      std::min(round_up(from + std::max({bytes - has, kLeastGrowth, from / 32}), kPage), largest_allowed_size());
  if (to <= from) return;  // the mover, whose limit may be higher, grows it then
  if (give_storage(open().get(), from, to) != 0 || !mapping.extend(to, open)) return;
  while (from < to && !capacity(file).compare_exchange_weak(from, to)) continue;
}

void Table::read_under_lock(FunctionRef<void()> reader) {
  std::optional<Transaction> lock;
  if (!Transaction::is_open_on_this_thread()) lock.emplace(*this);
  reader();
}

[[gnu::flatten]] TierPath path_in_tier(const Table& table, Handle<Local> local, uint8_t tier, Kind kind) {
  TierPath path = table.tier_directory(tier);
  path << (kind == Kind::directory ? kPlaceholdersName : kFilesName) << "/";
  path.number(local.ref.cell, 16) << "-";
  path.number(local.serial, 16);
  return path;
}

TierPath original_of(const Table& table, uint32_t serial, uint8_t tier) {
  TierPath path = table.tier_directory(tier);
  path << kOriginalsName << "/";
  return path.number(serial, 16);
}

TierPath find_original(const Table& table, uint32_t serial) {
  auto tier = static_cast<uint8_t>(table.settings().tier_count - 1);
  for (struct stat status{}; tier > 0 && sys::stat(AT_FDCWD, original_of(table, serial, tier).c_str(), status) != 0;)
    --tier;
  return original_of(table, serial, tier);
}

void unlink_from_tier(const Table& table, const TierFile& file) {
  if (file.has_original) sys::unlink(AT_FDCWD, find_original(table, file.local.serial).c_str());
  sys::unlink(AT_FDCWD, path_in_tier(table, file.local, file.tier, file.kind).c_str(),
              file.kind == Kind::directory ? AT_REMOVEDIR : 0);
}

void ring_doorbell(Header& header) {
  ++header.doorbell;
  sys::wake_all(header.doorbell);
}

}  // namespace sea::view
