// Replaces system calls with breakpoints, and back. Only this process's copy of a page changes.
#include <sys/mman.h>

#include <algorithm>

#include "intercept/trap/machine.h"
#include "view/migration/descriptors.h"

namespace sea::trap {
namespace {

using Instructions = std::span<uint32_t>;

Instructions instructions_in(const char* start, size_t size) {
  return {reinterpret_cast<uint32_t*>(const_cast<char*>(start)), size / sizeof(uint32_t)};
}

constexpr uint32_t load_of(uint32_t number) { return 0xd2800008 | number << 5; }  // mov x8, number

// A thread of musl's unmaps its own stack and then exits. One of Go's asks for its number while its arguments are still
// below its stack pointer, where the kernel would put the signal's frame.
bool cannot_take_signal(Instructions code, size_t at) {
  const uint32_t before = at > 0 ? code[at - 1] : 0;
  return before == load_of(SYS_exit) || before == load_of(SYS_gettid) ||
         (before == load_of(SYS_munmap) && at + 1 < code.size() && code[at + 1] == load_of(SYS_exit));
}

// The next place from `at` on that has this instruction, or the end.
size_t find(Instructions code, size_t at, uint32_t wanted) {
  while ((at = std::find(code.begin() + at, code.end(), wanted) - code.begin()) < code.size() &&
         cannot_take_signal(code, at))
    ++at;
  return at;
}

// Other threads may run the code meanwhile, which the architecture allows for these two instructions.
Calls replace(const Mapping& mapping, Instructions code, uint32_t from, uint32_t to) {
  size_t at = find(code, 0, from);
  if (at == code.size()) return Calls::none;
  if (sys::call(SYS_mprotect, mapping.start, mapping.size, mapping.protection | PROT_WRITE) != 0) return Calls::missed;
  for (; at < code.size(); at = find(code, at + 1, from)) {
    code[at] = to;
    asm volatile("dc cvau, %0; dsb ish; ic ivau, %0; dsb ish; isb" ::"r"(&code[at]) : "memory");
  }
  sys::call(SYS_mprotect, mapping.start, mapping.size, mapping.protection);
  return Calls::caught;
}

}  // namespace

// Constants share a segment with the code, so this goes by the sections if the file has any.
Calls catch_in(const Mapping& mapping) {
  const auto catch_between = [&](uint64_t first, uint64_t last) {
    first = std::max(first, mapping.offset);
    last = std::min(last, mapping.offset + mapping.size);
    if (first >= last) return Calls::none;
    return replace(mapping, instructions_in(mapping.start + (first - mapping.offset), last - first), kSystemCall,
                   kBreakpoint);
  };
  const auto read = [&](auto& out, uint64_t offset) {
    return sys::call(SYS_pread64, mapping.fd, &out, sizeof out, offset);
  };
  if ((mapping.protection & PROT_READ) == 0) return Calls::missed;
  struct stat file {};
  if (mapping.fd < 0 || sys::fstat(mapping.fd, file) != 0) return catch_between(0, UINT64_MAX);
  const auto size = static_cast<uint64_t>(file.st_size);
  Elf64_Ehdr header{};
  if (read(header, 0) != sizeof header || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_shnum == 0 ||
      header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr) > size)
    return catch_between(0, size);

  Calls found = Calls::none;
  std::array<Elf64_Shdr, 32> sections{};
  for (size_t index = 0; index < header.e_shnum; ++index) {
    if (index % sections.size() == 0 && read(sections, header.e_shoff + index * sizeof(Elf64_Shdr)) <= 0)
      return Calls::missed;
    const Elf64_Shdr& section = sections[index % sections.size()];
    if ((section.sh_flags & SHF_EXECINSTR) != 0 && section.sh_type == SHT_PROGBITS)
      found = std::max(found, catch_between(section.sh_offset, std::min(section.sh_offset + section.sh_size, size)));
  }
  return found;
}

bool has_calls(Code code) {
  const Instructions words = instructions_in(code.data(), code.size());
  return find(words, 0, kSystemCall) < words.size();
}

// A page that has been rewritten is the process's own, which smaps shows without a look at the rest.
void release_code() {
  Mapping mapping{};
  view::for_each_line("/proc/self/smaps", [&](std::string_view line) {
    std::string_view first = view::take_word(line);
    std::string_view second = view::take_word(line);
    if (!first.ends_with(':')) {
      char* start = Word{static_cast<long>(take_number(first, 16))};
      first = after(first, 1);
      const int protection = PROT_READ | PROT_EXEC | (second == "rwxp" ? PROT_WRITE : 0);
      mapping = {start, second == "r-xp" || second == "rwxp" ? take_number(first, 16) - sys::word(start) : 0,
                 protection};
    } else if (first == "Anonymous:" && take_number(second) != 0) {
      replace(mapping, instructions_in(mapping.start, mapping.size), kBreakpoint, kSystemCall);
    }
    return true;
  });
}

}  // namespace sea::trap
