#include "intercept/programs/loaded_code.h"

#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <span>

#include "intercept/programs/machine_code.h"
#include "view/pass_through.h"

namespace sea::view {
namespace {

using Object = dl_phdr_info;

constexpr const char* kOwnProgram = "/proc/self/exe";

// What an object's imports say about it.
struct Imports {
  bool describes_errors = false;
  bool walks_objects = false;
  bool makes_rings = false;

  void note(const char* name) {
    if (name[0] == '_' && name[1] == '_' && name[2] == 'x') describes_errors |= is(name, "__xpg_strerror_r");
    if (name[0] == 'd' && name[1] == 'l') walks_objects |= is(name, "dl_iterate_phdr");
    if (name[0] == 'i' && name[1] == 'o') makes_rings |= starts_with(name, "io_uring_queue_init");
  }
  // Rust's standard library needs both, however it is linked or stripped, and little else does. Sanitizers and crash
  // handlers must not match: they too call the kernel themselves, but not for the job's files.
  [[nodiscard]] bool could_be_rust() const { return describes_errors && walks_objects; }

 private:
  static bool is(std::string_view name, std::string_view wanted) { return name == wanted; }
};

std::span<const Elf64_Phdr> segments_of(const Object& object) { return {object.dlpi_phdr, object.dlpi_phnum}; }

class DynamicSection {
 public:
  explicit DynamicSection(const Object& object) : base_{object.dlpi_addr} {
    for (const Elf64_Phdr& segment : segments_of(object)) {
      if (segment.p_type == PT_DYNAMIC) entries_ = reinterpret_cast<const Elf64_Dyn*>(base_ + segment.p_vaddr);
    }
  }
  [[nodiscard]] uint64_t number(int64_t tag) const {
    for (const Elf64_Dyn* entry = entries_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  }
  // The loader has added the base already, unless the section is read-only.
  template <class Item>
  [[nodiscard]] const Item* array(int64_t tag) const {
    const uint64_t address = number(tag);
    return reinterpret_cast<const Item*>(address != 0 && address < base_ ? base_ + address : address);
  }

 private:
  uint64_t base_;
  const Elf64_Dyn* entries_ = nullptr;
};

// Goes by the relocations, which the loader has just read, since nothing gives the length of the symbol table.
Imports imports_of(const Object& object) {
  const DynamicSection dynamic{object};
  const auto* symbols = dynamic.array<Elf64_Sym>(DT_SYMTAB);
  const auto* names = dynamic.array<char>(DT_STRTAB);
  Imports imports;
  const auto note_each = [&](int64_t table, int64_t size, size_t first) {
    const auto* relocations = dynamic.array<Elf64_Rela>(table);
    const size_t count = relocations != nullptr ? dynamic.number(size) / sizeof(Elf64_Rela) : 0;
    for (size_t index = first; index < count; ++index) {
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocations[index].r_info)];
      if (symbol.st_shndx == SHN_UNDEF) imports.note(names + symbol.st_name);
    }
  };
  if (symbols == nullptr || names == nullptr) return imports;
  note_each(DT_RELA, DT_RELASZ, dynamic.number(DT_RELACOUNT));  // those that come first name no symbol
  note_each(DT_JMPREL, DT_PLTRELSZ, 0);
  return imports;
}

bool is_program(const Object& object) { return object.dlpi_name[0] == '\0'; }

template <class Items>
std::string_view bytes_of(const Items& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof items[0]};
}

// Tells the object's file from others, and from its own earlier versions. Zero if the file cannot be found.
uint64_t fingerprint_of(const Object& object) {
  const bool started_by_loader = is_program(object) && getauxval(AT_BASE) == 0;  // the kernel knows only the loader
  struct stat file {};
  if (started_by_loader || sys::stat(AT_FDCWD, is_program(object) ? kOwnProgram : object.dlpi_name, file, 0) != 0)
    return 0;
  const std::array<uint64_t, 4> version{file.st_dev, file.st_ino, static_cast<uint64_t>(file.st_size),
                                        static_cast<uint64_t>(to_nanoseconds(file.st_mtim))};
  // With the segments, in case the name has come to mean another file since it was loaded.
  return hash_bytes(bytes_of(version), hash_bytes(bytes_of(segments_of(object)), 0));
}

bool scan_for_path_calls(const Object& object) {
  const auto segments = segments_of(object);
  return std::any_of(segments.begin(), segments.end(), [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && (segment.p_flags & (PF_R | PF_X)) == (PF_R | PF_X) &&
           has_inline_path_call({reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr), segment.p_filesz});
  });
}

// A scan can read a hundred megabytes, so the run remembers the verdict.
bool makes_own_path_calls(Table& table, const Object& object) {
  const uint64_t key = fingerprint_of(object) << 1;
  if (key == 0) return scan_for_path_calls(object);
  auto& verdicts = table.header().code_verdicts;
  std::atomic<uint64_t>& slot = verdicts[(key >> 1) % verdicts.size()];
  uint64_t verdict = slot.load(std::memory_order_relaxed);  // one word holds both the key and the answer
  if (verdict >> 1 != key >> 1) {
    verdict = key | (scan_for_path_calls(object) ? 1 : 0);
    slot.store(verdict, std::memory_order_relaxed);
  }
  return (verdict & 1) != 0;
}

// Sea's own programs have a ring for the mover, which is meant to see the base.
bool is_sea(const Object& object) {
  if (!is_program(object)) return false;
  const Pooled<PathText> path;
  path->resize(std::max(sys::readlink(AT_FDCWD, kOwnProgram, path->data(), PathText::capacity() - 1), 0L));
  return last_component(path->view()) == "sea" || last_component(path->view()) == "sea-trace";
}

bool has_note_of_go(const Object& object) {
  return std::ranges::any_of(segments_of(object), [&](const Elf64_Phdr& segment) {
    std::string_view notes{reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr),
                           segment.p_type == PT_NOTE ? segment.p_filesz : 0};
    return notes.find(std::string_view{"\4\0\0\0Go\0\0", 8}) != std::string_view::npos;  // its type, and its name
  });
}

bool goes_around_libc(Table& table, const Object& object) {
  if (!is_program(object) && has_note_of_go(object)) return true;
  const Imports imports = imports_of(object);
  // liburing's requests are filled in by inline code, so nothing tells whether any of them will name a path.
  if (imports.makes_rings) return !is_sea(object);
  return imports.could_be_rust() && makes_own_path_calls(table, object);
}

// Guarded by the loader's lock, which dl_iterate_phdr holds. The loader adds objects at the end of its list.
struct Progress {
  size_t objects_examined = 0;
  uint64_t objects_unloaded = 0;
  std::array<char, NAME_MAX + 1> culprit{};  // written once
  bool found = false;
};
constinit Progress progress;
constinit std::atomic<bool> passing_through{false};

struct Walk {
  Table& table;
  size_t position = 0;
};

int examine_if_new(Object* object, size_t, void* argument) {
  auto& walk = *static_cast<Walk*>(argument);
  if (progress.found) return 1;
  if (std::exchange(progress.objects_unloaded, object->dlpi_subs) != object->dlpi_subs) progress.objects_examined = 0;
  if (++walk.position <= progress.objects_examined) return 0;
  progress.objects_examined = walk.position;
  if (!goes_around_libc(walk.table, *object)) return 0;
  const std::string_view name = last_component(is_program(*object) ? program_invocation_name : object->dlpi_name);
  std::copy_n(name.data(), std::min<size_t>(name.size(), NAME_MAX), progress.culprit.data());
  progress.found = true;
  return 1;
}

}  // namespace

void review_loaded_code(Table& table) {
  Walk walk{table};
  // Until the base is level, every thread that comes here waits for it, whichever of them found the reason.
  if (passing_through || dl_iterate_phdr(examine_if_new, &walk) == 0) return;
  begin_pass_through(table, progress.culprit.data());  // the mover reports a base that fails
  passing_through = true;
}

}  // namespace sea::view
