#include "view/operations/listing.h"

#include <dirent.h>

#include <cstddef>

#include "table/inode_map.h"
#include "view/space.h"
#include "view/usage.h"

namespace sea::view {
namespace {

// An offset holds two numbers: how far the listing has got, and where it ends. Names made after it began are
// left out, or a loop that renames each name it reads would never end.
constexpr int kProgressBits = 31;
constexpr int64_t kProgressMask = (int64_t{1} << kProgressBits) - 1;
constexpr int64_t kDots = 2;

uint64_t inode_of(const Table& table, const Entry& entry, uint64_t device) {
  // readdir leaves out a name whose inode number is 0.
  if (entry.elsewhere == Elsewhere::present && entry.version.inode == 0) return invent_inode(table, entry.serial);
  return entry.local ? uint64_t{table[entry.local].shown.inode} : shown_inode(table, {device, entry.version.inode});
}

uint8_t type_of(const Table& table, const Entry& entry) {
  if (!entry.local) return entry.listed_type;
  const Kind kind = table[entry.local].kind;
  return kind == Kind::file ? DT_REG : kind == Kind::directory ? DT_DIR : DT_LNK;
}

// Returns the record's size, or 0 if it does not fit.
size_t write_record(char* buffer, size_t room, std::string_view name, uint64_t inode, uint8_t type, int64_t offset) {
  constexpr size_t kHead = offsetof(dirent64, d_name);
  const size_t size = (kHead + name.size() + 1 + 7) / 8 * 8;
  if (size > room) return 0;
  dirent64 head;
  head.d_ino = inode;
  head.d_off = offset;
  head.d_reclen = static_cast<uint16_t>(size);
  head.d_type = type;
  std::memcpy(buffer, &head, kHead);
  if (!name.empty()) std::memcpy(buffer + kHead, name.data(), name.size());
  std::memset(buffer + kHead + name.size(), 0, size - kHead - name.size());
  return size;
}

}  // namespace

Result Cursor::read(Table& table, Handle<Entry> directory, char* buffer, size_t size) {
  for (int requests = 0; offset_ == 0; ++requests) {
    const Result error = learn_names(table, directory, Freshness::of(table));
    if (error == 0) break;
    if (error != kTableFull || table.state().phase == Phase::over) return error;
    if (!request_table_space(table, requests)) return -ENOSPC;
  }
  if (offset_ == 0) note_listed(table, directory);
  Cursor moved;
  const long filled = table.read([&]() -> long {
    moved = *this;
    return is_live_directory(table, directory) ? moved.fill(table, directory.ref, buffer, size) : -ENOENT;
  });
  *this = moved;
  return filled;
}

long Cursor::fill(const Table& table, Ref<Entry> ref, char* buffer, size_t size) {
  const Entry& self = table[ref];
  const Directory& directory = table[self.directory];
  const int64_t end = offset_ == 0 ? directory.last_position + kDots : offset_ >> kProgressBits;
  int64_t progress = offset_ & kProgressMask;
  size_t filled = 0;
  const auto add = [&](std::string_view name, const Entry& entry, uint8_t type, int64_t position) {
    const int64_t offset = end << kProgressBits | position;
    const size_t added =
        write_record(buffer + filled, size - filled, name, inode_of(table, entry, directory.device), type, offset);
    if (added == 0) return false;
    filled += added;
    offset_ = offset;
    progress = position;
    return true;
  };
  const auto when_full = [&] { return filled > 0 ? static_cast<long>(filled) : -EINVAL; };

  if (progress < 1 && !add(".", self, DT_DIR, 1)) return when_full();
  if (progress < 2 && !add("..", self.parent ? table[self.parent] : self, DT_DIR, 2)) return when_full();
  const bool resumes =
      table.alive(last_) && table[last_.ref].parent == ref && table[last_.ref].position + kDots == progress;
  Ref<Entry> child = resumes ? table[last_.ref].next_sibling : directory.first_child;
  for (uint32_t left = directory.children; child && left > 0; --left, child = table[child].next_sibling) {
    const Entry& entry = table[child];
    const int64_t position = entry.position + kDots;
    if (position > end) break;
    if (position <= progress || !is_listed(table, entry) || entry.state.is_archive()) continue;
    if (!add(table[entry.name], entry, type_of(table, entry), position)) return when_full();
    last_ = table.handle(child);
  }
  return static_cast<long>(filled);
}

}  // namespace sea::view
