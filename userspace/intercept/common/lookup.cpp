#include "intercept/common/lookup.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <span>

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

constexpr Elf64_Half kNotDefault = 0x8000;

struct Symbols {
  uintptr_t base = 0;
  const Elf64_Sym* entries = nullptr;
  const char* names = nullptr;
  const Elf64_Half* versions = nullptr;
  const uint32_t* gnu_hash = nullptr;
  const uint32_t* old_hash = nullptr;
  const Elf64_Verdef* version_names = nullptr;
};

// glibc's symbols as they were, once redirect_glibc_symbols() has changed them.
constinit std::atomic<const Elf64_Sym*> changed_entries{nullptr};
constinit const Elf64_Sym* original_entries = nullptr;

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
    if (entry->d_tag == DT_VERDEF) symbols.version_names = address;
  }
  if (symbols.entries == changed_entries) symbols.entries = original_entries;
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

// The number of entries.
uint32_t count_of(const Symbols& symbols) {
  if (symbols.gnu_hash == nullptr) return symbols.old_hash[1];
  const uint32_t bucket_count = symbols.gnu_hash[0];
  const uint32_t* buckets = symbols.gnu_hash + 4 + 2 * size_t{symbols.gnu_hash[2]};
  uint32_t last = *std::max_element(buckets, buckets + bucket_count);
  while ((buckets[bucket_count + last - symbols.gnu_hash[1]] & 1) == 0) ++last;
  return last + 1;
}

// Empty for an entry that has none.
const char* version_of(const Symbols& symbols, uint32_t index) {
  const unsigned number = symbols.versions != nullptr ? symbols.versions[index] & ~kNotDefault : 0;
  for (const Elf64_Verdef* version = symbols.version_names; version != nullptr && number > VER_NDX_GLOBAL;) {
    const Elf64_Verdaux* name = Word{sys::word(version) + version->vd_aux};
    if (version->vd_ndx == number) return symbols.names + name->vda_name;
    version = Word{version->vd_next != 0 ? sys::word(version) + version->vd_next : 0};
  }
  return "";
}

// Null if there is none.
const Elf64_Sym* entry_of_version(const Symbols& symbols, const char* name, const char* version) {
  const Span span = candidates(symbols, name);
  for (uint32_t index = span.first; index < span.end; ++index) {
    const Elf64_Sym& entry = symbols.entries[index];
    if (entry.st_shndx != SHN_UNDEF && is_same(symbols.names + entry.st_name, name) &&
        is_same(version_of(symbols, index), version))
      return &entry;
  }
  return nullptr;
}

struct Definition {
  const Elf64_Sym* entry = nullptr;
  bool is_default = false;
};

// Prefers the default version. Some names, such as __xstat, are left with only an old one.
Definition definition_in(const link_map& library, const char* name) {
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

// The libraries that a program starts with are listed in the order of search, and never leave the list.
const link_map& own_entry() {
  const link_map* library = _r_debug.r_map;
  while (library->l_ld != _DYNAMIC && library->l_next != nullptr) library = library->l_next;
  return *library;
}

const link_map* next_library_with(const char* name) {
  const link_map* library = own_entry().l_next;
  while (library != nullptr && definition_in(*library, name).entry == nullptr) library = library->l_next;
  return library;
}

// The protection of the first segment, which holds the symbols.
int first_protection(const link_map& library) {
  const Elf64_Ehdr* header = Word{static_cast<long>(library.l_addr)};
  const Elf64_Phdr* segment = Word{static_cast<long>(library.l_addr + header->e_phoff)};
  while (segment->p_type != PT_LOAD) ++segment;
  return PROT_READ | ((segment->p_flags & PF_X) != 0 ? PROT_EXEC : 0) |
         ((segment->p_flags & PF_W) != 0 ? PROT_WRITE : 0);
}

// Taking a function's address has the loader bind it at start-up. Otherwise each child of a shell would, on its way to
// exec, and a trapped thread would run the loader's code without glibc's record of the thread.
[[gnu::used, gnu::retain]] void bind_string_functions(std::array<const void*, 10>& out) {
  out = {reinterpret_cast<void*>(strlen),
         reinterpret_cast<void*>(strnlen),
         reinterpret_cast<void*>(strncmp),
         reinterpret_cast<void*>(memcmp),
         reinterpret_cast<void*>(memcpy),
         reinterpret_cast<void*>(memmove),
         reinterpret_cast<void*>(memset),
         reinterpret_cast<void*>(__errno_location),
         reinterpret_cast<void*>(static_cast<const char* (*)(const char*, int)>(strchr)),
         reinterpret_cast<void*>(static_cast<const void* (*)(const void*, int, size_t)>(memchr))};
}

}  // namespace

void* find_in(const link_map& library, const char* name) {
  const Elf64_Sym* found = definition_in(library, name).entry;
  if (found == nullptr) return nullptr;
  void* address = reinterpret_cast<void*>(library.l_addr + found->st_value);
  return ELF64_ST_TYPE(found->st_info) == STT_GNU_IFUNC ? dlsym(RTLD_NEXT, name) : address;
}

const link_map* find_glibc() {
  const link_map* library = _r_debug.r_map;
  while (library != nullptr && last_component(library->l_name) != "libc.so.6") library = library->l_next;
  return library;
}

void* find_next(const char* name) {
  for (const link_map* library = own_entry().l_next; library != nullptr; library = library->l_next) {
    if (void* address = find_in(*library, name)) return address;
  }
  return nullptr;
}

void* find_next(const char* name, const char* version) {
  for (const link_map* library = own_entry().l_next; library != nullptr; library = library->l_next) {
    if (const Elf64_Sym* entry = entry_of_version(symbols_of(*library), name, version))
      return reinterpret_cast<void*>(library->l_addr + entry->st_value);
  }
  return nullptr;
}

bool redirect_glibc_symbols() {
  const link_map* glibc = find_glibc();
  if (glibc == nullptr) return false;
  const Symbols own = symbols_of(own_entry());
  const Symbols theirs = symbols_of(*glibc);
  const std::span entries{const_cast<Elf64_Sym*>(theirs.entries), count_of(theirs)};
  const size_t reach = sys::word(entries.data()) + entries.size_bytes() - glibc->l_addr;
  const int protection = first_protection(*glibc);
  const long copy =
      sys::call(SYS_mmap, nullptr, entries.size_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy < 0 || sys::call(SYS_mprotect, glibc->l_addr, reach, protection | PROT_WRITE) != 0) return false;
  original_entries = static_cast<Elf64_Sym*>(std::memcpy(Word{copy}, entries.data(), entries.size_bytes()));
  changed_entries = entries.data();
  for (uint32_t index = 0; index < entries.size(); ++index) {
    Elf64_Sym& entry = entries[index];
    const char* name = theirs.names + entry.st_name;
    if (entry.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(entry.st_info) != STT_FUNC) continue;
    const Elf64_Sym* wrapper = entry_of_version(own, name, version_of(theirs, index));
    if (wrapper == nullptr) wrapper = entry_of_version(own, name, "");
    // A library in between that wraps the function too would be given ours when it asks for glibc's, without end.
    if (wrapper != nullptr && next_library_with(name) == glibc)
      entry.st_value = own.base + wrapper->st_value - theirs.base;
  }
  sys::call(SYS_mprotect, glibc->l_addr, reach, protection);
  return true;
}

bool is_first_defined_by_glibc(const char* name) {
  const link_map* library = _r_debug.r_map;
  while (library != nullptr && definition_in(*library, name).entry == nullptr) library = library->l_next;
  return library == find_glibc();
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
