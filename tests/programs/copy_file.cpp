// copy_file FROM TO. Built in several ways, as each kind of program that Sea must get along with.
#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <cstdio>

namespace {

#ifdef LIKE_GO
[[gnu::used, gnu::section(".go.buildinfo")]] const char kBuildInfo[] = "\xff Go buildinf:";
#endif

FILE* open_file(const char* path, const char* mode) {
#if defined(LIKE_GO) || defined(UNMARKED)
  // libc's own function, which no preloaded library replaces.
  return reinterpret_cast<decltype(&std::fopen)>(dlsym(dlopen(LIBC_SO, RTLD_NOW), "fopen"))(path, mode);
#else
  return std::fopen(path, mode);
#endif
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) return 2;
  FILE* from = open_file(arguments[1], "r");
  FILE* to = from != nullptr ? open_file(arguments[2], "w") : nullptr;
  if (to == nullptr) {
    std::perror(arguments[from == nullptr ? 1 : 2]);
    return 1;
  }
  for (int byte = 0; (byte = std::fgetc(from)) != EOF;) std::fputc(byte, to);
  return std::fclose(from) == 0 && std::fclose(to) == 0 ? 0 : 1;
}
