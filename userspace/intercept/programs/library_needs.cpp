#include "intercept/programs/library_needs.h"

#include <elf.h>

#include <algorithm>

#include "support/fd.h"
#include "support/pooled.h"

namespace sea::view {
namespace {

// Calls `visit` on each item of an array in a file until it returns false.
template <class Item, class Visit>
void read_items(int fd, uint64_t offset, size_t count, const Visit& visit) {
  std::array<Item, 16> items;
  while (count > 0) {
    const long size = sys::call(SYS_pread64, fd, items.data(), std::min(count, items.size()) * sizeof(Item), offset);
    const size_t got = std::max(size, 0L) / sizeof(Item);
    if (got == 0 || !std::all_of(items.begin(), items.begin() + got, visit)) return;
    count -= got;
    offset += got * sizeof(Item);
  }
}

}  // namespace

void for_each_need(int fd, FunctionRef<void(LoaderNeed, std::string_view)> visit) {
  Elf64_Ehdr header{};
  sys::call(SYS_pread64, fd, &header, sizeof header, 0);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) return;
  const auto find_segment = [&](const auto& matches) {
    Elf64_Phdr found{};
    read_items<Elf64_Phdr>(fd, header.e_phoff, header.e_phnum, [&](const Elf64_Phdr& segment) {
      if (matches(segment)) found = segment;
      return found.p_type == PT_NULL;
    });
    return found;
  };
  const Elf64_Phdr dynamic = find_segment([](const Elf64_Phdr& segment) { return segment.p_type == PT_DYNAMIC; });
  const auto for_each_entry = [&](const auto& use) {
    read_items<Elf64_Dyn>(fd, dynamic.p_offset, dynamic.p_filesz / sizeof(Elf64_Dyn), [&](const Elf64_Dyn& entry) {
      use(entry.d_tag, entry.d_un.d_val);
      return entry.d_tag != DT_NULL;
    });
  };
  uint64_t names = 0;
  for_each_entry([&](int64_t tag, uint64_t address) { names = tag == DT_STRTAB ? address : names; });
  const Elf64_Phdr loaded = find_segment([&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && names - segment.p_vaddr < segment.p_filesz;
  });
  for_each_entry([&](int64_t tag, uint64_t name) {
    const bool is_search_path = tag == DT_RUNPATH || tag == DT_RPATH;
    const bool lists_auditors = tag == DT_AUDIT || tag == DT_DEPAUDIT;
    if (!is_search_path && !lists_auditors && tag != DT_NEEDED && tag != DT_FILTER && tag != DT_AUXILIARY) return;
    const Pooled<PathText> text;
    const long size = sys::call(SYS_pread64, fd, text->data(), PathText::capacity(),
                                loaded.p_offset + (names - loaded.p_vaddr) + name);
    const std::string_view whole{text->data(), strnlen(text->data(), std::max(size, 0L))};
    if (is_search_path) return visit(LoaderNeed::search_path, whole);
    for_each_item(whole, lists_auditors ? ":" : "",
                  [&](std::string_view library) { visit(LoaderNeed::library, library); });
  });
}

bool searches_from_origin(const char* path) {
  const Fd file{sys::open(AT_FDCWD, path, O_RDONLY | O_CLOEXEC)};
  bool searches = !file;
  for_each_need(file.get(),
                [&](LoaderNeed, std::string_view text) { searches |= text.find('$') != std::string_view::npos; });
  return searches;
}

PathText& expand_origin(std::string_view item, std::string_view origin, PathText& path) {
  for (const std::string_view token : {"$ORIGIN", "${ORIGIN}"}) {
    if (!origin.empty() && starts_with(item, token)) return path << origin << after(item, token.size());
  }
  return path << item;
}

}  // namespace sea::view
