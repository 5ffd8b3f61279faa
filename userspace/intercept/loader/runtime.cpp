// The little that Sea needs of a C library. The loader has none, since it shares its process with the program's
// own, and must run in any container.
#include <link.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>

#include "intercept/common/variables.h"
#include "intercept/trap/machine.h"

namespace {

constinit thread_local int last_error = 0;

unsigned char byte_at(const void* bytes, size_t index) { return static_cast<const unsigned char*>(bytes)[index]; }

}  // namespace

extern "C" {

char** environ = nullptr;
char* program_invocation_short_name = nullptr;

int* __errno_location() { return &last_error; }
char* getenv(const char* name) { return const_cast<char*>(sea::preload::find_variable(environ, name)); }
int dl_iterate_phdr(int (*)(dl_phdr_info*, size_t, void*), void*) { return 0; }

void* memmove(void* target, const void* source, size_t size) {
  auto* to = static_cast<unsigned char*>(target);
  if (reinterpret_cast<uintptr_t>(target) - reinterpret_cast<uintptr_t>(source) >= size) {
    sea::trap::copy_upwards(target, source, size);
  } else {
    while (size-- > 0) to[size] = byte_at(source, size);
  }
  return target;
}
void* memcpy(void* target, const void* source, size_t size) { return memmove(target, source, size); }

void* memset(void* target, int value, size_t size) {
  sea::trap::fill(target, value, size);
  return target;
}

int memcmp(const void* one, const void* other, size_t size) {
  size_t index = 0;
  while (index < size && byte_at(one, index) == byte_at(other, index)) ++index;
  return index < size ? byte_at(one, index) - byte_at(other, index) : 0;
}

size_t strnlen(const char* text, size_t most) {
  size_t size = 0;
  while (size < most && text[size] != '\0') ++size;
  return size;
}
size_t strlen(const char* text) {
  const char* end = text;
  while (*end != '\0') ++end;
  return end - text;
}

int strncmp(const char* one, const char* other, size_t most) {
  size_t index = 0;
  while (index < most && one[index] != '\0' && one[index] == other[index]) ++index;
  return index < most ? byte_at(one, index) - byte_at(other, index) : 0;
}

// C++ declares these twice, for constant bytes and for others.
const void* find_byte(const void* bytes, int wanted, size_t size) __asm__("memchr");
const void* find_byte(const void* bytes, int wanted, size_t size) {
  for (size_t index = 0; index < size; ++index) {
    if (byte_at(bytes, index) == static_cast<unsigned char>(wanted)) return static_cast<const char*>(bytes) + index;
  }
  return nullptr;
}
const void* find_character(const char* text, int wanted) __asm__("strchr");
const void* find_character(const char* text, int wanted) { return find_byte(text, wanted, strlen(text) + 1); }
const void* find_last_character(const char* text, int wanted) __asm__("strrchr");
const void* find_last_character(const char* text, int wanted) {
  const size_t found = std::string_view{text}.rfind(static_cast<char>(wanted));
  return found != std::string_view::npos ? text + found : nullptr;
}

int clone(int (*routine)(void*), void* stack, int flags, void* argument, ...) {
  return static_cast<int>(sea::trap::sea_clone(flags, stack, routine, argument));
}

}  // extern "C"

namespace sea::preload {

void note_clock_use() {}
void* find_in_program(const char*) { return nullptr; }

}  // namespace sea::preload
