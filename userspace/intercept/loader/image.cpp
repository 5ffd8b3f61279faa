#include "intercept/loader/image.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <span>

#include "intercept/trap/machine.h"

namespace sea::loader {
namespace {

constexpr size_t kMostSegments = 128;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;

constinit uintptr_t page_bytes = 0;

using Segments = std::span<const Elf64_Phdr>;

uintptr_t page_start(uintptr_t address) { return address / page_bytes * page_bytes; }
uintptr_t page_end(uintptr_t address) { return page_start(address + page_bytes - 1); }

// Finds room for the whole image, and gives its bias.
std::optional<uintptr_t> reserve(Segments segments, bool is_fixed) {
  uintptr_t low = UINTPTR_MAX;
  uintptr_t high = 0;
  uintptr_t alignment = page_bytes;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD) continue;
    low = std::min(low, page_start(segment.p_vaddr));
    high = std::max(high, page_end(segment.p_vaddr + segment.p_memsz));
    if (std::has_single_bit(segment.p_align) && !is_fixed) alignment = std::max(alignment, segment.p_align);
  }
  if (low >= high) return std::nullopt;
  const size_t size = high - low + alignment - page_bytes;
  const long found = sys::call(SYS_mmap, is_fixed ? low : 0, size, PROT_NONE, kAnonymous | MAP_NORESERVE, -1, 0);
  if (found < 0 || (is_fixed && static_cast<uintptr_t>(found) != low)) return std::nullopt;
  return (found - low + alignment - 1) / alignment * alignment;
}

bool map_segment(int fd, const Elf64_Phdr& segment, uintptr_t bias) {
  const int protection = ((segment.p_flags & PF_R) != 0 ? PROT_READ : 0) |
                         ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                         ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  const uintptr_t start = page_start(bias + segment.p_vaddr);
  const uintptr_t file_end = bias + segment.p_vaddr + segment.p_filesz;
  const uintptr_t zeros = segment.p_filesz > 0 ? page_end(file_end) : start;
  const uintptr_t end = page_end(bias + segment.p_vaddr + segment.p_memsz);
  const trap::Mapping part{reinterpret_cast<char*>(start), zeros - start, protection, fd,
                           segment.p_offset - segment.p_vaddr % page_bytes};
  if (part.size > 0 &&
      (sys::call(SYS_mmap, start, part.size, protection, MAP_PRIVATE | MAP_FIXED, fd, part.offset) < 0 ||
       ((protection & PROT_EXEC) != 0 && trap::catch_in(part) == trap::Calls::missed)))
    return false;
  if (zeros > file_end && segment.p_memsz > segment.p_filesz && (protection & PROT_WRITE) != 0)
    std::memset(reinterpret_cast<void*>(file_end), 0, zeros - file_end);
  return end <= zeros || sys::call(SYS_mmap, zeros, end - zeros, protection, kAnonymous | MAP_FIXED, -1, 0) >= 0;
}

// Where a part of the file is in memory, or 0.
uintptr_t address_of(Segments segments, uint64_t offset, uintptr_t bias) {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
      return bias + segment.p_vaddr + (offset - segment.p_offset);
  }
  return 0;
}

}  // namespace

std::optional<Image> map_image(int fd, uintptr_t page) {
  page_bytes = page;
  Elf64_Ehdr header{};
  struct stat file {};
  if (sys::call(SYS_pread64, fd, &header, sizeof header, 0) != sizeof header || sys::fstat(fd, file) != 0 ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || (header.e_type != ET_EXEC && header.e_type != ET_DYN) ||
      header.e_phentsize != sizeof(Elf64_Phdr) || header.e_phnum > kMostSegments)
    return std::nullopt;
  std::array<Elf64_Phdr, kMostSegments> table;
  const Segments segments{table.data(), header.e_phnum};
  if (sys::call(SYS_pread64, fd, table.data(), segments.size_bytes(), header.e_phoff) !=
      static_cast<long>(segments.size_bytes()))
    return std::nullopt;
  const std::optional<uintptr_t> bias = reserve(segments, header.e_type == ET_EXEC);
  if (!bias) return std::nullopt;

  Image image{*bias, *bias + header.e_entry, address_of(segments, header.e_phoff, *bias), segments.size()};
  for (const Elf64_Phdr& segment : segments) {
    const bool is_cut_short =
        segment.p_filesz > 0 && segment.p_offset + segment.p_filesz > static_cast<uint64_t>(file.st_size);
    if (segment.p_type == PT_LOAD && (is_cut_short || !map_segment(fd, segment, *bias))) return std::nullopt;
    if (segment.p_type == PT_GNU_STACK) image.runs_code_on_stack = (segment.p_flags & PF_X) != 0;
    if (segment.p_type != PT_INTERP) continue;
    image.interpreter = reinterpret_cast<const char*>(address_of(segments, segment.p_offset, *bias));
    if (image.interpreter == nullptr) return std::nullopt;
  }
  return image;
}

}  // namespace sea::loader
