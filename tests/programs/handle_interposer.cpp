// Somebody else's preload library, which finds the real function through a handle to libc, and under its other name.
#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <cstdio>

extern "C" FILE* fopen(const char* path, const char* mode) {
  return reinterpret_cast<decltype(&fopen)>(dlsym(dlopen(LIBC_SO, RTLD_NOW), "fopen64"))(path, mode);
}
