#include "intercept/trap/glibc/objects.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "intercept/programs/program_file.h"
#include "intercept/trap/client.h"
#include "intercept/trap/machine.h"
#include "support/fd.h"

namespace sea::trap {
namespace {

// Guarded by the loader's lock. The loader adds objects at the end of its list.
constinit size_t objects_done = 0;
constinit uint64_t objects_unloaded = 0;

bool is_trusted(std::string_view name) {
  return name == "libc.so.6" || view::is_glibc_loader(name) || starts_with(name, "linux-vdso") || name == "libsea.so" ||
         name == "libsea-trace.so";
}

// Nothing if the name has come to mean another file since it was loaded, or the dynamic loader was run as a command.
Fd file_of(const dl_phdr_info& object) {
  Fd file{sys::open(AT_FDCWD, object.dlpi_name[0] != '\0' ? object.dlpi_name : "/proc/self/exe", O_RDONLY | O_CLOEXEC)};
  std::array<Elf64_Phdr, 4> first{};
  const size_t size = std::min<size_t>(object.dlpi_phnum, first.size()) * sizeof first[0];
  sys::call(SYS_pread64, file.get(), first.data(), size, sizeof(Elf64_Ehdr));
  return std::memcmp(first.data(), object.dlpi_phdr, size) == 0 ? std::move(file) : Fd{};
}

Calls catch_in_segments(const dl_phdr_info& object, int fd) {
  const uintptr_t page = getauxval(AT_PAGESZ);
  Calls found = Calls::none;
  for (const Elf64_Phdr& segment : std::span{object.dlpi_phdr, object.dlpi_phnum}) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    const uintptr_t lead = segment.p_vaddr % page;
    const int protection = PROT_READ | PROT_EXEC | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0);
    char* start = reinterpret_cast<char*>(object.dlpi_addr + segment.p_vaddr - lead);
    found = std::max(found, catch_in({start, lead + segment.p_filesz, protection, fd, segment.p_offset - lead}));
  }
  return found;
}

// Few files have any calls, and a search can read a hundred megabytes. So the job remembers those that have none.
bool catch_in_object(const dl_phdr_info& object) {
  const Fd file = file_of(object);
  const std::span<std::atomic<uint64_t>> known = client::files_without_calls();
  struct stat status {};
  if (known.empty() || !file || sys::fstat(file.get(), status) != 0)
    return catch_in_segments(object, file.get()) != Calls::missed;
  const std::array<uint64_t, 4> version{status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size),
                                        static_cast<uint64_t>(to_nanoseconds(status.st_ctim))};
  const uint64_t key = hash_bytes({reinterpret_cast<const char*>(version.data()), sizeof version}, 0);
  std::atomic<uint64_t>& slot = known[key % known.size()];
  if (slot == key) return true;
  const Calls found = catch_in_segments(object, file.get());
  if (found == Calls::none) slot = key;
  return found != Calls::missed;
}

int catch_if_new(dl_phdr_info* object, size_t, void* position) {
  if (std::exchange(objects_unloaded, object->dlpi_subs) != object->dlpi_subs) objects_done = 0;
  if (++*static_cast<size_t*>(position) <= objects_done) return 0;
  ++objects_done;
  return is_trusted(last_component(object->dlpi_name)) || catch_in_object(*object) ? 0 : 1;
}

}  // namespace

bool catch_in_new_objects() {
  size_t position = 0;
  return dl_iterate_phdr(catch_if_new, &position) == 0;
}

}  // namespace sea::trap
