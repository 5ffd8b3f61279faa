// What machine.h needs inline on x86-64.
//
// The kernel turns a thread's system calls into SIGSYS, apart from those made in one range of addresses. Linux calls
// this Syscall User Dispatch. It needs no privilege and takes none away, and neither a child nor the next program
// inherits it.
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <sys/syscall.h>

#include <csignal>
#include <cstddef>

namespace sea::trap {

inline constexpr uint32_t kArchitecture = AUDIT_ARCH_X86_64;
inline constexpr int kTrapSignal = SIGSYS;
inline constexpr bool kRewritesCode = false;
inline constexpr size_t kLargestPage = 4096;
inline constexpr long kCallBytes = 2;
inline constexpr long kFork = SYS_fork;
inline constexpr long kVfork = SYS_vfork;

inline char* thread_pointer() {
  char* pointer = nullptr;
  asm volatile("rdfsbase %0" : "=r"(pointer));
  return pointer;
}
// The compiler may keep the address of a thread-local variable across this, so no function may use both.
inline void set_thread_pointer(const char* pointer) { asm volatile("wrfsbase %0" ::"r"(pointer) : "memory"); }

// The ABI has a thread's record begin with its own address, and glibc keeps another copy two words on.
inline void start_thread_record(char* pointer) {
  reinterpret_cast<char**>(pointer)[0] = reinterpret_cast<char**>(pointer)[2] = pointer;
}

inline void copy_upwards(void* target, const void* source, size_t size) {
  asm volatile("rep movsb" : "+D"(target), "+S"(source), "+c"(size)::"memory");
}
inline void fill(void* target, int value, size_t size) {
  asm volatile("rep stosb" : "+D"(target), "+c"(size) : "a"(value) : "memory");
}

// Needs no relocation.
inline const Elf64_Dyn* own_dynamic_section() {
  const Elf64_Dyn* section = nullptr;
  asm("lea _DYNAMIC(%%rip), %0" : "=r"(section));
  return section;
}

}  // namespace sea::trap
