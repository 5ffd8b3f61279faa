// Functions that are a single step away from a wrapped call: remove, ftok, and the old spellings of getcwd.
#include <sys/ipc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "intercept/common/symbols.h"

extern "C" [[noreturn]] void __chk_fail();

namespace sea::preload::composite {
namespace {

bool names_working_directory(const char* path) {
  struct stat here {};
  struct stat there {};
  return ::stat(".", &here) == 0 && ::stat(path, &there) == 0 && here.st_dev == there.st_dev &&
         here.st_ino == there.st_ino;
}

}  // namespace

SEA_EXPORT int remove(const char* path) noexcept {
  if (!in_run()) return next<"remove", int(const char*)>()(path);
  if (::unlink(path) == 0) return 0;
  return errno == EISDIR ? ::rmdir(path) : -1;
}

SEA_EXPORT key_t ftok(const char* path, int project) noexcept {
  if (!in_run()) return next<"ftok", key_t(const char*, int)>()(path, project);
  struct stat status {};
  if (::stat(path, &status) != 0) return -1;
  const uint32_t high = static_cast<uint8_t>(project) << 8 | static_cast<uint8_t>(status.st_dev);
  return static_cast<key_t>(high << 16 | static_cast<uint16_t>(status.st_ino));
}

SEA_EXPORT char* get_current_dir_name() noexcept {
  if (!in_run()) return next<"get_current_dir_name", char*()>()();
  const char* const from_shell = std::getenv("PWD");
  return from_shell != nullptr && names_working_directory(from_shell) ? ::strdup(from_shell) : ::getcwd(nullptr, 0);
}

// Under libc's declaration the compiler would drop the test for null, which libc does make.
SEA_EXPORT char* nullable_getwd(char* buffer) noexcept __asm__("getwd");
SEA_EXPORT char* nullable_getwd(char* buffer) noexcept {
  if (!in_run() || buffer == nullptr) return next<"getwd", char*(char*)>()(buffer);
  char name[PATH_MAX];  // the caller's buffer may be just long enough for the name
  if (::getcwd(name, sizeof name) == nullptr) return nullptr;
  return static_cast<char*>(std::memcpy(buffer, name, std::strlen(name) + 1));
}

SEA_EXPORT char* __getwd_chk(char* buffer, size_t size) noexcept {
  if (!in_run()) return next<"__getwd_chk", char*(char*, size_t)>()(buffer, size);
  char* const name = ::getcwd(buffer, size);
  if (name == nullptr && errno == ERANGE) __chk_fail();
  return name;
}

}  // namespace sea::preload::composite
