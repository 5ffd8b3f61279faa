// The memory of fts: entries in glibc's layout, and lists of them joined by fts_link.
#pragma once

#include <fts.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>

#include "intercept/libc/composite/owners.h"

namespace sea::preload::composite {

// fts_name is declared with one element and runs on past the structure.
inline char* name_of(FTSENT& entry) { return reinterpret_cast<char*>(&entry) + offsetof(FTSENT, fts_name); }

// One allocation holds the entry, its name and its status. All entries of a walk share its path buffer.
inline FTSENT* new_entry(const FTS& walk, FTSENT* parent, std::string_view name) {
  constexpr size_t alignment = alignof(struct stat);
  const size_t status_offset = (sizeof(FTSENT) + name.size() + alignment) / alignment * alignment;
  void* const memory = std::calloc(1, status_offset + sizeof(struct stat));
  if (memory == nullptr) return nullptr;
  auto* const entry = static_cast<FTSENT*>(memory);
  std::copy(name.begin(), name.end(), name_of(*entry));
  entry->fts_namelen = static_cast<unsigned short>(name.size());
  entry->fts_statp = reinterpret_cast<struct stat*>(static_cast<char*>(memory) + status_offset);
  entry->fts_parent = parent;
  entry->fts_level = static_cast<short>(parent == nullptr ? FTS_ROOTPARENTLEVEL : parent->fts_level + 1);
  entry->fts_path = walk.fts_path;
  entry->fts_accpath = name_of(*entry);
  entry->fts_instr = FTS_NOINSTR;
  entry->fts_symfd = -1;
  return entry;
}

// fts_symfd is the way back from a directory that was entered through a link.
inline void close_way_back(FTSENT& entry) { const Descriptor closed{std::exchange(entry.fts_symfd, -1)}; }

inline void delete_entry(FTSENT* entry) {
  close_way_back(*entry);
  Free{}(entry);
}

inline void delete_list(FTSENT* first) {
  while (first != nullptr) delete_entry(std::exchange(first, first->fts_link));
}

class EntryList {
 public:
  EntryList() = default;
  EntryList(const EntryList&) = delete;
  EntryList& operator=(const EntryList&) = delete;
  ~EntryList() { delete_list(first_); }

  [[nodiscard]] bool empty() const { return first_ == nullptr; }

  void push_back(FTSENT* entry) {
    (empty() ? first_ : last_->fts_link) = entry;
    last_ = entry;
    ++size_;
  }

  void push_front(FTSENT* entry) {
    if (empty()) last_ = entry;
    entry->fts_link = std::exchange(first_, entry);
    ++size_;
  }

  // Without an order, or the memory to sort, the entries stay as they are.
  FTSENT* release_sorted(comparison_fn_t order) {
    if (order != nullptr && size_ > 1) sort(order);
    size_ = 0;
    return std::exchange(first_, nullptr);
  }

 private:
  // libc's own qsort, so that entries which compare equal end up where glibc puts them.
  void sort(comparison_fn_t order) {
    const Allocated<FTSENT*> memory{static_cast<FTSENT**>(std::malloc(size_ * sizeof(void*)))};
    if (!memory) return;
    FTSENT** const slots = memory.get();
    size_t count = 0;
    for (FTSENT* entry = first_; entry != nullptr; entry = entry->fts_link) slots[count++] = entry;
    std::qsort(slots, count, sizeof(void*), order);
    first_ = nullptr;
    size_ = 0;
    while (count > 0) push_front(slots[--count]);
  }

  FTSENT* first_ = nullptr;
  FTSENT* last_ = nullptr;
  size_t size_ = 0;
};

}  // namespace sea::preload::composite
