// Exports under glibc's other spellings and versions of a name.
#pragma once

#include "intercept/common/next.h"

static_assert(sizeof(long) == 8, "the 64 forms are aliases, which holds only where their types are the plain ones");

// Defines libc's `name` under a name of our own, so that libc's headers have no say in its declaration.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SEA_WRAP(Result, name, parameters)                     \
  SEA_EXPORT Result sea_wrap_##name parameters __asm__(#name); \
  Result sea_wrap_##name parameters
// NOLINTEND(bugprone-macro-parentheses)

// Exports a function of this file under a second name. In assembly, since libc declares the two with distinct types.
#define SEA_ALIAS(alias, function) __asm__(".globl " #alias "\n.set " #alias ", " #function)

// Exports sea_versioned_FUNCTION as "name@VERSION", or as the default with "name@@VERSION". versions.map lists the
// version and hides the function's own name. A function that an older glibc lacks gets no default: a program that was
// linked to it binds to ours, and one that only asks whether it exists is not told so by this library.
#define SEA_VERSION(function, symbol) __asm__(".symver sea_versioned_" #function ", " symbol)

#if defined(__x86_64__)
#define SEA_FIRST_GLIBC "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define SEA_FIRST_GLIBC "GLIBC_2.17"
#else
#error "glibc's symbol versions are known only for x86-64 and AArch64"
#endif
