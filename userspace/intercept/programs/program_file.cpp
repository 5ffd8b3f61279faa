#include "intercept/programs/program_file.h"

#include <elf.h>
#include <unistd.h>

#include <span>

#include "support/fd.h"
#include "view/migration/descriptors.h"
#include "view/resolve/container.h"

namespace sea::view {
namespace {

#ifdef __x86_64__
constexpr uint16_t kMachine = EM_X86_64;
#else
constexpr uint16_t kMachine = EM_AARCH64;
#endif

// Its tools are static, and must know of every mapping in their process.
bool is_valgrind(std::string_view name) { return name.ends_with("-amd64-linux"); }

long read_at(int fd, void* out, size_t size, uint64_t offset) { return sys::call(SYS_pread64, fd, out, size, offset); }

// The loader ignores LD_PRELOAD in a program that gains privilege.
bool gains_privilege(int fd, const struct stat& status) {
  const auto user = sys::call(SYS_getuid);
  if ((status.st_mode & S_ISUID) != 0 && status.st_uid != user) return true;
  if ((status.st_mode & S_ISGID) != 0 && (status.st_mode & S_IXGRP) != 0 && status.st_gid != sys::call(SYS_getgid))
    return true;
  return user != 0 && status.st_uid == 0 && sys::call(SYS_fgetxattr, fd, "security.capability", nullptr, 0) > 0;
}

// The dynamic loader that a program names, if any.
Text<512> loader_of(int fd, const Elf64_Ehdr& header) {
  std::array<Elf64_Phdr, 16> segments;
  for (size_t first = 0; first < header.e_phnum; first += segments.size()) {
    const long size = read_at(fd, segments.data(), sizeof segments, header.e_phoff + first * sizeof(Elf64_Phdr));
    const size_t count = std::min<size_t>(header.e_phnum - first, std::max(size, 0L) / sizeof(Elf64_Phdr));
    for (const Elf64_Phdr& segment : std::span{segments}.first(count)) {
      if (segment.p_type != PT_INTERP) continue;
      std::array<char, 512> path{};
      read_at(fd, path.data(), std::min<size_t>(segment.p_filesz, path.size() - 1), segment.p_offset);
      return Text<512>{path.data()};
    }
    if (count < segments.size()) break;
  }
  return {};
}

// Go makes its own system calls, even when it links libc.
bool is_go(int fd, const Elf64_Ehdr& header) {
  Elf64_Shdr table{};
  if (header.e_shstrndx == SHN_UNDEF ||
      read_at(fd, &table, sizeof table, header.e_shoff + header.e_shstrndx * sizeof table) != sizeof table)
    return false;
  std::array<char, 1024> bytes;
  const long size = read_at(fd, bytes.data(), std::min<size_t>(table.sh_size, bytes.size()), table.sh_offset);
  const std::string_view names{bytes.data(), static_cast<size_t>(std::max(size, 0L))};
  return names.find(".go.buildinfo") != std::string_view::npos ||
         names.find(".note.go.buildid") != std::string_view::npos || names.find(".gopclntab") != std::string_view::npos;
}

Linking linking_of(int fd, const Elf64_Ehdr& header, Text<512>& loader) {
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != kMachine) return Linking::foreign;
  loader = loader_of(fd, header);
  if (is_glibc_loader(last_component(loader.view())))
    return is_go(fd, header) ? Linking::go_with_glibc : Linking::glibc;
  const bool can_start = (header.e_type == ET_EXEC || header.e_type == ET_DYN) &&
                         (loader.size() == 0 || sys::call(SYS_faccessat, AT_FDCWD, loader.c_str(), X_OK) == 0);
  return can_start ? Linking::without_glibc : Linking::foreign;
}

// Anything but a program counts as linked to glibc.
Linking linking_of(int fd) {
  Elf64_Ehdr header{};
  const bool is_program =
      read_at(fd, &header, sizeof header, 0) == sizeof header && std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
  Text<512> loader;
  return is_program ? linking_of(fd, header, loader) : Linking::glibc;
}

// As the kernel reads a "#!" line: all that follows the interpreter is one argument.
void read_interpreter(std::string_view text, Script& script) {
  std::string_view line =
      after(before(text, std::min(text.find_first_of(std::string_view{"\n\0", 2}), text.size())), 2);
  script.interpreter << take_word(line);
  line = before(line, line.find_last_not_of(" \t") + 1);
  script.interpreter_option << after(line, std::min(line.find_first_not_of(" \t"), line.size()));
}

// A number in /proc/self/status, or 0.
uint64_t own_status(std::string_view label) {
  uint64_t value = 0;
  for_each_line("/proc/self/status", [&](std::string_view line) {
    if (take_word(line) != label) return true;
    std::string_view word = take_word(line);
    value = take_number(word);
    return false;
  });
  return value;
}

}  // namespace

bool is_glibc_loader(std::string_view name) {
  return starts_with(name, "ld-linux") || starts_with(name, "ld-lsb") || starts_with(name, "ld-2.") || name == "ld.so";
}

bool is_container_runtime(std::string_view name) {
  return is_container_engine(name) ||
         is_one_of(name, {"docker", "docker-compose", "podman", "podman-hpc", "nerdctl", "buildah", "ctr", "runc",
                          "crun", "kubectl", "sarus", "shifter"});
}

ProgramFile read_program_file(At path, const struct stat& status, Script& script) {
  const Fd file{sys::open(path.dir, path.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  alignas(Elf64_Ehdr) std::array<char, 255> start{};
  const long size = file ? read_at(file.get(), start.data(), start.size(), 0) : -1;
  if (size < 0) return {Linking::foreign};  // one that may be run but not read could be anything
  const std::string_view text{start.data(), static_cast<size_t>(size)};
  if (starts_with(text, "#!")) read_interpreter(text, script);
  if (!starts_with(text, ELFMAG)) return {};
  Elf64_Ehdr header{};
  std::memcpy(&header, start.data(), sizeof header);
  const Linking linking = linking_of(file.get(), header, script.dynamic_loader);
  // /proc/self/exe is served by the program's name, so it must have one.
  return {linking, gains_privilege(file.get(), status),
          linking == Linking::without_glibc && status.st_nlink > 0 && !is_valgrind(last_component(path.path)),
          linking == Linking::without_glibc && script.dynamic_loader.size() != 0};
}

bool is_beyond_preload(const char* path) {
  struct stat status {};
  if (is_glibc_loader(last_component(path)) || sys::stat(AT_FDCWD, path, status, 0) != 0 || !S_ISREG(status.st_mode))
    return false;
  const Fd file{sys::open(AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  std::array<char, SELFMAG> magic{};
  return read_at(file.get(), magic.data(), magic.size(), 0) == SELFMAG &&
         std::memcmp(magic.data(), ELFMAG, SELFMAG) == 0 &&
         (gains_privilege(file.get(), status) || linking_of(file.get()) != Linking::glibc);
}

bool is_go_program(const char* path) {
  return linking_of(Fd{sys::open(AT_FDCWD, path, O_RDONLY | O_CLOEXEC)}.get()) == Linking::go_with_glibc;
}

bool is_traced() { return own_status("TracerPid:") != 0; }

void note_hindering_filter(std::atomic<uint32_t>& least) {
  const auto count = static_cast<uint32_t>(own_status("Seccomp_filters:") + 1);
  for (uint32_t seen = least; (seen == 0 || count < seen) && !least.compare_exchange_weak(seen, count);) {
  }
}

bool allows_trap(bool has_debugger, uint32_t hindering_filters) {
  return !(has_debugger && is_traced()) &&
         (hindering_filters == 0 || own_status("Seccomp_filters:") < hindering_filters);
}

}  // namespace sea::view
