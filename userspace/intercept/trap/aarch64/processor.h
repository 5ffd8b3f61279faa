// What machine.h needs inline on AArch64.
//
// Linux has no Syscall User Dispatch here. But every instruction is one aligned word, so each `svc` in a file's code
// can be found for certain, and is replaced in memory with a breakpoint.
#pragma once

#include <elf.h>
#include <linux/audit.h>

#include <csignal>
#include <cstddef>

namespace sea::trap {

inline constexpr uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
inline constexpr int kTrapSignal = SIGTRAP;
inline constexpr bool kRewritesCode = true;
inline constexpr size_t kLargestPage = 64 << 10;
inline constexpr long kCallBytes = 4;
inline constexpr long kFork = -2;  // there is only clone
inline constexpr long kVfork = -3;

inline constexpr uint32_t kSystemCall = 0xd4000001;               // svc 0
inline constexpr uint32_t kBreakpoint = 0xd4200000 | 0x5ea << 5;  // brk 0x5ea

inline char* thread_pointer() {
  char* pointer = nullptr;
  asm volatile("mrs %0, tpidr_el0" : "=r"(pointer));
  return pointer;
}
// The compiler may keep the address of a thread-local variable across this, so no function may use both.
inline void set_thread_pointer(const char* pointer) { asm volatile("msr tpidr_el0, %0" ::"r"(pointer) : "memory"); }
inline void start_thread_record(char*) {}

inline void copy_upwards(void* target, const void* source, size_t size) {
  for (size_t index = 0; index < size; ++index)
    static_cast<char*>(target)[index] = static_cast<const char*>(source)[index];
}
inline void fill(void* target, int value, size_t size) {
  for (size_t index = 0; index < size; ++index) static_cast<char*>(target)[index] = static_cast<char>(value);
}

// Needs no relocation.
inline const Elf64_Dyn* own_dynamic_section() {
  const Elf64_Dyn* section = nullptr;
  asm("adrp %0, _DYNAMIC; add %0, %0, :lo12:_DYNAMIC" : "=r"(section));
  return section;
}

}  // namespace sea::trap
