#include "intercept/trap/machine.h"

#include <cstring>

extern "C" {
[[gnu::used]] constinit const char* sea_gate = nullptr;
extern const char sea_own_gate[], sea_pass_on[], sea_pass_on_push[], sea_pass_on_call[], sea_pass_on_return[];
void sea_start_child();
}

// A system call destroys rcx, so that register can bring sea_pass_on the address at which the program goes on.
// sea_start_loader is the loader's entry point. A program takes rdx for a function to call at its exit.
asm(R"(
.macro sea_label name
  .globl \name
  .hidden \name
  \name:
.endm
.pushsection .text.hot.sea_trap, "ax"
sea_label sea_enter_kernel
  .cfi_startproc
  mov %rdi, %rax
  mov %rsi, %rdi
  mov %rdx, %rsi
  mov %rcx, %rdx
  mov %r8, %r10
  mov %r9, %r8
  mov 8(%rsp), %r9
  jmp *sea_gate(%rip)
sea_label sea_own_gate
  syscall
  ret
  .cfi_endproc

sea_label sea_pass_on
  .cfi_startproc
  .cfi_def_cfa_offset 0
  .cfi_register %rip, %rcx
  lea -128(%rsp), %rsp
  .cfi_def_cfa_offset 128
sea_label sea_pass_on_push
  push %rcx
  .cfi_def_cfa_offset 136
  .cfi_offset %rip, -136
sea_label sea_pass_on_call
  call *sea_gate(%rip)
sea_label sea_pass_on_return
  ret $128
  .cfi_endproc

sea_label sea_call_on_stack
  .cfi_startproc
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  and $-16, %rdx
  mov %rdx, %rsp
  mov %rsi, %rax
  mov %rbp, %rsi
  call *%rax
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc

sea_label sea_start_child
  call sea_arm_child
sea_label sea_return_from_signal
  mov $15, %eax
  jmp *sea_gate(%rip)

.section .text.sea_loader, "ax"
sea_label sea_clone
  mov %rdx, %r8
  mov %rcx, %r9
  mov $56, %eax
  syscall
  test %rax, %rax
  jz 1f
  ret
1:
  mov %r9, %rdi
  call *%r8
  mov %eax, %edi
  mov $60, %eax
  syscall

sea_label sea_start_loader
  mov %rsp, %rdi
  call sea_load
  xor %edx, %edx
  jmp *%rax
.popsection
)");

namespace sea::trap {
namespace {

// The kernel's ucontext ends after the first word of libc's signal set.
constexpr size_t kContextBytes = offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t);

greg_t* registers_of(ucontext_t* context) { return context->uc_mcontext.gregs; }

char* round_down(char* address, uintptr_t alignment) {
  return address - reinterpret_cast<uintptr_t>(address) % alignment;
}

// The unused end of the old floating-point state says how much state follows it.
size_t state_bytes(const ucontext_t& context) {
  constexpr size_t kOldBytes = sizeof *context.uc_mcontext.fpregs;
  const auto& extension = *reinterpret_cast<const _fpx_sw_bytes*>(
      reinterpret_cast<const char*>(context.uc_mcontext.fpregs) + kOldBytes - sizeof(_fpx_sw_bytes));
  return extension.magic1 == FP_XSTATE_MAGIC1 ? extension.extended_size : kOldBytes;
}

}  // namespace

bool find_gate(const void* function) {
  constexpr size_t kReach = 16;
  const char* code = function != nullptr ? static_cast<const char*>(function) : sea_own_gate;
  for (const char* at = code; at < code + kReach && sea_gate == nullptr; ++at) {
    if (at[0] == sea_own_gate[0] && at[1] == sea_own_gate[1] && at[2] == sea_own_gate[2]) sea_gate = at;
  }
  return sea_gate != nullptr;
}

bool suits_processor(unsigned long capabilities) {
  constexpr unsigned long kSetsThreadPointer = 2;  // HWCAP2_FSGSBASE
  uintptr_t shadow_stack = 0;                      // which would refuse the return from sea_pass_on
  asm volatile("rdsspq %0" : "+r"(shadow_stack));
  return (capabilities & kSetsThreadPointer) != 0 && shadow_stack == 0;
}

bool catch_on_thread(Code trusted, const std::atomic<bool>& is_on) {
  return enter_kernel(SYS_prctl, kSetDispatch, 1, trusted.data(), trusted.size(), &is_on) == 0;
}
bool release_thread() { return enter_kernel(SYS_prctl, kSetDispatch, 0), true; }

Calls catch_in(const Mapping&) { return Calls::caught; }
bool has_calls(Code) { return false; }
void release_code() {}

Cause Frame::find_cause(const siginfo_t& information) const {
  constexpr int kDispatched = 2;  // SYS_USER_DISPATCH
  if (information.si_code != kDispatched) return Cause::program;
  return information.si_arch == kArchitecture ? Cause::call : Cause::foreign_call;
}

long Frame::number() const { return registers_of(context_)[REG_RAX]; }
Words Frame::arguments() const {
  return {Word{registers_of(context_)[REG_RDI]}, Word{registers_of(context_)[REG_RSI]},
          Word{registers_of(context_)[REG_RDX]}, Word{registers_of(context_)[REG_R10]},
          Word{registers_of(context_)[REG_R8]},  Word{registers_of(context_)[REG_R9]}};
}
const char* Frame::instruction() const { return Word{registers_of(context_)[REG_RIP]}; }
char* Frame::stack() const { return Word{registers_of(context_)[REG_RSP]}; }
Frame Frame::handled() const { return Frame{stack()}; }
void Frame::set_stack(const char* stack) const { registers_of(context_)[REG_RSP] = sys::word(stack); }
void Frame::finish(long result) const { registers_of(context_)[REG_RAX] = result; }
void Frame::retry() const { registers_of(context_)[REG_RIP] -= kCallBytes; }

char* Frame::start() const { return reinterpret_cast<char*>(context_); }
char* Frame::end() const { return reinterpret_cast<char*>(context_->uc_mcontext.fpregs) + state_bytes(*context_); }

void Frame::pass_on() const {
  registers_of(context_)[REG_RCX] = registers_of(context_)[REG_RIP];
  registers_of(context_)[REG_RIP] = sys::word(sea_pass_on);
}

void Frame::pass_on_return() const { registers_of(context_)[REG_RIP] = sys::word(sea_gate); }

void Frame::hide_gate() const {
  const char* at = instruction();
  const auto* pushed = reinterpret_cast<const long*>(stack());
  const auto move = [&](long address, long popped) {
    registers_of(context_)[REG_RIP] = address;
    registers_of(context_)[REG_RSP] += popped;
  };
  if (at == sea_pass_on) move(registers_of(context_)[REG_RCX] - kCallBytes, 0);
  if (at == sea_pass_on_push) move(registers_of(context_)[REG_RCX] - kCallBytes, kRedZone);
  if (at == sea_pass_on_call) move(pushed[0] - kCallBytes, kRedZone + 8);
  if (at == sea_pass_on_return) move(pushed[0], kRedZone + 8);
  if ((at == sea_gate || at == sea_gate + kCallBytes) && pushed[0] == sys::word(sea_pass_on_return))
    move(pushed[1] - (at == sea_gate ? kCallBytes : 0), kRedZone + 16);
}

Frame Frame::copy_below(char* top) const {
  const size_t size = state_bytes(*context_);
  char* state = round_down(top - size, 64);
  const Frame copy{round_down(state - kContextBytes, 16)};
  std::memcpy(state, context_->uc_mcontext.fpregs, size);
  std::memcpy(copy.start(), start(), kContextBytes);
  copy.context_->uc_mcontext.fpregs = reinterpret_cast<fpregset_t>(state);
  return copy;
}

long Frame::start_child(const Words& word) const {
  auto* return_address = reinterpret_cast<void (**)()>(context_) - 1;
  *return_address = sea_start_child;
  return sea_enter_kernel(SYS_clone, word[0], sys::word(return_address), word[2], word[3], word[4]);
}

void Frame::resume() const {
  asm volatile("mov %0, %%rsp; jmp sea_return_from_signal" ::"r"(context_) : "memory");
  __builtin_unreachable();
}

}  // namespace sea::trap
