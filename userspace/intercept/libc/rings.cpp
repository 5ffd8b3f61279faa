// io_uring_setup. A ring can open and write files out of Sea's sight, so the run writes through for a process with one.
#include <link.h>

#include "intercept/libc/calls.h"
#include "view/pass_through.h"

namespace sea::preload {
namespace {

bool segment_holds(const dl_phdr_info& object, const Elf64_Phdr& segment, const void* address) {
  return segment.p_type == PT_LOAD &&
         reinterpret_cast<uintptr_t>(address) - object.dlpi_addr - segment.p_vaddr < segment.p_memsz;
}

bool object_holds(const dl_phdr_info& object, const void* address) {
  return std::any_of(object.dlpi_phdr, object.dlpi_phdr + object.dlpi_phnum,
                     [&](const Elf64_Phdr& segment) { return segment_holds(object, segment, address); });
}

bool has_constant(const dl_phdr_info& object, std::string_view text) {
  return std::any_of(object.dlpi_phdr, object.dlpi_phdr + object.dlpi_phnum, [&](const Elf64_Phdr& segment) {
    const auto* start = reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr);
    return segment.p_type == PT_LOAD && (segment.p_flags & (PF_R | PF_W)) == PF_R &&
           std::string_view{start, segment.p_filesz}.find(text) != std::string_view::npos;
  });
}

// Node exports libuv's functions, which spares a search of its hundred megabytes. Any other copy of libuv
// is known by the name of the variable that turns its rings off.
bool is_in_libuv(const void* code) {
  static constinit std::atomic<const void*> known{nullptr};
  if (known == code) return true;
  struct Search {
    const void* code;
    const void* exported;
    bool found;
  } search{code, find_in_program("uv_loop_init"), false};
  const auto look_in = [](dl_phdr_info* object, size_t, void* argument) {
    auto& wanted = *static_cast<Search*>(argument);
    if (!object_holds(*object, wanted.code)) return 0;
    wanted.found = object_holds(*object, wanted.exported) || has_constant(*object, "UV_USE_IO_URING");
    return 1;
  };
  dl_iterate_phdr(look_in, &search);
  if (search.found) known = code;
  return search.found;
}

}  // namespace

Handled calls::make_ring(unsigned entries, void* parameters, const void* caller) {
  view::Table* run = current_run();
  if (run == nullptr) return std::nullopt;
  // libuv asks for rings of these two sizes for every event loop, and works as well without.
  if ((entries == 64 || entries == 256) && caller != nullptr && is_in_libuv(caller)) return -ENOSYS;
  const long ring = sys::call(syscalls::kIoUringSetup, entries, parameters);
  // The mover reports a base that fails.
  if (ring >= 0) view::begin_pass_through(*run, program_invocation_short_name);
  return ring;
}

}  // namespace sea::preload
