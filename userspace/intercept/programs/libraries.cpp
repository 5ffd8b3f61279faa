#include "intercept/programs/libraries.h"

#include <elf.h>

#include <span>

#include "table/walk.h"
#include "view/operations/attributes.h"
#include "view/pass_through.h"
#include "view/peers.h"
#include "view/resolve/base_path.h"

namespace sea::view {
namespace {

constexpr int kDeepestNeed = 4;  // libraries can need each other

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

// The libraries that an ELF file needs, and its lists of where to search, each with its tag. Any other file has none.
void for_each_need(int fd, FunctionRef<void(int64_t, std::string_view)> visit) {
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
    if (tag != DT_NEEDED && tag != DT_RUNPATH && tag != DT_RPATH) return;
    const Pooled<PathText> text;
    const long size = sys::call(SYS_pread64, fd, text->data(), PathText::capacity(),
                                loaded.p_offset + (names - loaded.p_vaddr) + name);
    if (size > 0) visit(tag, {text->data(), strnlen(text->data(), size)});
  });
}

// Fills `found` with names at which the base lacks what the job sees, or which are links that may lead to such a name.
size_t find_unflushed(Table& table, std::string_view name, std::span<Handle<Entry>> found, bool with_links) {
  size_t count = 0;
  Transaction tx{table};
  walk(tx, {}, [&](Ref<Entry> ref) {
    const Entry& entry = tx[ref];
    const Local& local = tx[entry.local];
    if (count == found.size() || tx[entry.name] != name || local.kind == Kind::directory) return;
    if (entry.state.is_tombstone() || (entry.local && (local.is_dirty() || !entry.state.is_flushed())) ||
        (with_links && kind_in_view(table, entry) == Kind::symlink))
      found[count++] = table.handle(ref);
  });
  // flush_libraries() then also sends the links on the search path, and moves the working directory to the base.
  if (count > 0) ++tx.edit_state().library_changes;
  return count;
}

void flush_named(Table& table, std::string_view name, int depth);

void flush_needed(Location& object, int depth) {
  Table& table = object.table;
  const bool is_jobs =
      object.node.local || table.read([&] { return table[object.node.entry.ref].origin.is_created(); });
  if (object.node.kind != Kind::file || !is_jobs || depth == kDeepestNeed) return;
  Fd file;
  inspect(object,
          [&](At path) -> long { return (file = Fd{sys::open(path.dir, path.path, O_RDONLY | O_CLOEXEC)}).get(); });
  for_each_need(file.get(), [&](int64_t tag, std::string_view text) {
    if (tag == DT_NEEDED) return flush_named(table, text, depth + 1);
    BasePath origin{table, object.parent};
    if (origin.error() == 0) flush_search_path(table, text, origin.whole());
  });
}

// The loader itself reports a library that could not be flushed.
void flush_named(Table& table, std::string_view name, int depth) {
  constexpr int kMostRounds = 256;  // files that are being written stay dirty
  name = last_component(name);
  if (name.empty() || is_library_name(name) || starts_with(name, "ld-linux") || table.state().is_level()) return;
  std::array<Handle<Entry>, 32> found;
  size_t count = found.size();
  for (int round = 0; count == found.size() && round < kMostRounds; ++round) {
    count = find_unflushed(table, name, found, round == 0);
    for (const Handle<Entry> entry : std::span{found}.first(count)) {
      BasePath path{table, entry};
      if (path.error() != 0 || flush_for_kernel(table, path.whole(), Follow::yes, KernelAccess::to_read).error != 0)
        continue;
      with_location(table, path.at(), Follow::yes, [&](Location& at) { return flush_needed(at, depth), Result{}; });
    }
    if (count > 0) flush_libraries(table);
  }
}

}  // namespace

void flush_search_path(Table& table, std::string_view list, std::string_view origin) {
  if (table.state().locals == 0 && !has_peers(table)) return;
  for_each_item(list, ":;", [&](std::string_view directory) {
    const Pooled<PathText> path;
    for (const std::string_view token : {"$ORIGIN", "${ORIGIN}"}) {
      if (origin.empty() || !starts_with(directory, token)) continue;
      *path << origin;
      directory = after(directory, token.size());
    }
    *path << directory << "/.";
    if (path->view()[0] == '/' && sys::call(SYS_faccessat, AT_FDCWD, path->c_str(), F_OK) == -ENOENT)
      flush_for_kernel(table, path->c_str(), Follow::yes, KernelAccess::path_only);
  });
}

bool searches_from_origin(const char* path) {
  const Fd file{sys::open(AT_FDCWD, path, O_RDONLY | O_CLOEXEC)};
  bool searches = !file;
  for_each_need(file.get(),
                [&](int64_t, std::string_view text) { searches |= text.find('$') != std::string_view::npos; });
  return searches;
}

bool leads_loader_to_base(Table& table, char* const* environment) {
  bool leads = false;
  for (; environment != nullptr && *environment != nullptr && !leads; ++environment) {
    const std::string_view definition = *environment;
    if (!starts_with(definition, "LD_")) continue;
    const std::string_view list = after(definition, definition.find('=') + 1);
    // An empty item stands for the working directory.
    leads = starts_with(list, ":") || list.ends_with(':') || list.find("::") != std::string_view::npos;
    for_each_item(list, ":; ", [&](std::string_view item) {
      const Pooled<PathText> path;
      const Location at{table, {AT_FDCWD, (*path << item).c_str()}, Follow::yes};
      leads |= item[0] != '/' || item.find('$') != std::string_view::npos || at.managed || at.met_a_base;
    });
  }
  return leads;
}

void flush_library_named(Table& table, std::string_view name) { flush_named(table, name, 0); }

void flush_library_of_peers(Table& table, std::string_view list, std::string_view name) {
  if (!has_peers(table)) return;
  for_each_item(list, ":;", [&](std::string_view directory) {
    const Pooled<PathText> path;
    flush_for_kernel(table, (*path << directory << "/" << name).c_str(), Follow::yes, KernelAccess::to_read);
  });
}

void flush_needed_libraries(Location& object) { flush_needed(object, 0); }

}  // namespace sea::view
