#include "intercept/common/lookup.h"

#include <dlfcn.h>
#include <link.h>

#include "intercept/common/words.h"
#include "support/sys.h"

// Weak, so that this library does not name the loader as one that it needs.
#pragma weak _r_debug

namespace sea::preload {
namespace {

#ifdef __x86_64__
constexpr const char* kClockName = "__vdso_clock_gettime";
#else
constexpr const char* kClockName = "__kernel_clock_gettime";
#endif

struct Symbols {
  uintptr_t base = 0;
  const Elf64_Sym* entries = nullptr;
  const char* names = nullptr;
  const Elf64_Half* versions = nullptr;
  const uint32_t* gnu_hash = nullptr;
  const uint32_t* old_hash = nullptr;
};

Symbols symbols_of(const link_map& library) {
  Symbols symbols{library.l_addr};
  for (const Elf64_Dyn* entry = library.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    // The loader has relocated these, unless the section is read-only.
    const uintptr_t given = entry->d_un.d_ptr;
    const Word address{static_cast<long>(given < library.l_addr ? given + library.l_addr : given)};
    if (entry->d_tag == DT_SYMTAB) symbols.entries = address;
    if (entry->d_tag == DT_STRTAB) symbols.names = address;
    if (entry->d_tag == DT_VERSYM) symbols.versions = address;
    if (entry->d_tag == DT_GNU_HASH) symbols.gnu_hash = address;
    if (entry->d_tag == DT_HASH) symbols.old_hash = address;
  }
  return symbols;
}

struct Span {
  uint32_t first = 0;
  uint32_t end = 0;
};

// The entries among which the name must be.
Span candidates(const Symbols& symbols, const char* name) {
  if (symbols.gnu_hash == nullptr) return {0, symbols.old_hash != nullptr ? symbols.old_hash[1] : 0};
  uint32_t hash = 5381;
  for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
  const uint32_t bucket_count = symbols.gnu_hash[0];
  const uint32_t first_hashed = symbols.gnu_hash[1];
  const uint32_t* buckets = symbols.gnu_hash + 4 + 2 * size_t{symbols.gnu_hash[2]};  // past the Bloom filter
  const uint32_t first = bucket_count > 0 ? buckets[hash % bucket_count] : 0;
  if (first == 0) return {};
  Span span;
  for (uint32_t index = first;; ++index) {
    const uint32_t chained = buckets[bucket_count + index - first_hashed];
    if ((chained | 1) == (hash | 1)) span = {span.end == 0 ? index : span.first, index + 1};
    if ((chained & 1) != 0) return span;
  }
}

// Not strcmp, which a sanitizer that is still starting may have replaced.
bool is_same(const char* one, const char* other) {
  for (; *one != '\0' && *one == *other; ++one) ++other;
  return *one == *other;
}

struct Definition {
  const Elf64_Sym* entry = nullptr;
  bool is_default = false;
};

// Prefers the default version. Some names, such as __xstat, are left with only an old one.
Definition definition_in(const link_map& library, const char* name) {
  constexpr Elf64_Half kNotDefault = 0x8000;
  const Symbols symbols = symbols_of(library);
  const Span span = candidates(symbols, name);
  Definition found;
  for (uint32_t index = span.first; index < span.end && !found.is_default; ++index) {
    const Elf64_Sym& entry = symbols.entries[index];
    if (entry.st_shndx == SHN_UNDEF || !is_same(symbols.names + entry.st_name, name)) continue;
    found = {&entry, symbols.versions == nullptr || (symbols.versions[index] & kNotDefault) == 0};
  }
  return found;
}

void* find_in(const link_map& library, const char* name) {
  const Elf64_Sym* found = definition_in(library, name).entry;
  if (found == nullptr) return nullptr;
  void* address = reinterpret_cast<void*>(library.l_addr + found->st_value);
  return ELF64_ST_TYPE(found->st_info) == STT_GNU_IFUNC ? dlsym(RTLD_NEXT, name) : address;
}

// The libraries that a program starts with are listed in the order of search, and never leave the list.
const link_map& own_entry() {
  const link_map* library = _r_debug.r_map;
  while (library->l_ld != _DYNAMIC && library->l_next != nullptr) library = library->l_next;
  return *library;
}

}  // namespace

void* find_next(const char* name) {
  for (const link_map* library = own_entry().l_next; library != nullptr; library = library->l_next) {
    if (void* address = find_in(*library, name)) return address;
  }
  return nullptr;
}

void* find_own(const char* name) { return find_in(own_entry(), name); }

bool is_hidden_here(const char* name) {
  const Definition own = definition_in(own_entry(), name);
  return own.entry != nullptr && !own.is_default;
}

void* find_in_program(const char* name) { return find_in(*_r_debug.r_map, name); }

void note_clock_use() {
  constexpr unsigned kUsesByCall = 48;
  static constinit std::atomic<unsigned> uses{0};
  if (uses.load(std::memory_order_relaxed) >= kUsesByCall || ++uses != kUsesByCall) return;  // both ways give the time
  const link_map* second = _r_debug.r_map->l_next;
  if (second != nullptr && is_same(second->l_name, "linux-vdso.so.1"))
    sys::vdso_clock = reinterpret_cast<sys::ReadClock*>(find_in(*second, kClockName));
}

const char* own_library() { return own_entry().l_name; }

}  // namespace sea::preload
