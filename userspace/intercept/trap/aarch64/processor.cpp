#include <cstring>

#include "intercept/trap/machine.h"

extern "C" {
extern const char sea_pass_on[];
long sea_start_child(long flags, char* stack, long c, long d, long e);
}

// A system call leaves no register free to hold the address at which the program goes on. So that is on the stack, and
// a second breakpoint after sea_pass_on fetches it. `hint 34` is the landing pad for a call through a pointer.
// sea_start_loader is the loader's entry point. A program takes x0 for a function to call at its exit.
asm(R"(
.macro sea_label name
  .balign 4
  .globl \name
  .hidden \name
  \name:
.endm
.pushsection .text.hot.sea_trap, "ax"
sea_label sea_enter_kernel
  .cfi_startproc
  hint 34
  mov x8, x0
  mov x0, x1
  mov x1, x2
  mov x2, x3
  mov x3, x4
  mov x4, x5
  mov x5, x6
  svc 0
  ret
  .cfi_endproc

sea_label sea_pass_on
  svc 0
  brk 0x5ea

sea_label sea_call_on_stack
  .cfi_startproc
  hint 34
  stp x29, x30, [sp, -16]!
  .cfi_def_cfa_offset 16
  .cfi_offset x29, -16
  .cfi_offset x30, -8
  mov x29, sp
  .cfi_def_cfa_register x29
  and sp, x2, -16
  mov x16, x1
  mov x1, x29
  blr x16
  mov sp, x29
  ldp x29, x30, [sp], 16
  .cfi_def_cfa sp, 0
  .cfi_restore x29
  .cfi_restore x30
  ret
  .cfi_endproc

sea_label sea_start_child
  mov x8, 220
  svc 0
  cbz x0, 1f
  ret
1:
  bl sea_arm_child
sea_label sea_return_from_signal
  mov x8, 139
  svc 0

.section .text.sea_loader, "ax"
sea_label sea_clone
  mov x9, x2
  mov x10, x3
  mov x8, 220
  svc 0
  cbz x0, 1f
  ret
1:
  mov x0, x10
  blr x9
  mov x8, 93
  svc 0

sea_label sea_start_loader
  mov x0, sp
  bl sea_load
  mov x16, x0
  mov x0, 0
  br x16
.popsection
)");

namespace sea::trap {
namespace {

constexpr long kPushed = 16;

// Calls `visit` with each of the records that follow the registers, and gives the end of the last.
template <class Visit>
char* for_each_record(ucontext_t& context, const Visit& visit) {
  constexpr size_t kLastRecordBytes = 16;
  auto* at = reinterpret_cast<char*>(context.uc_mcontext.__reserved);
  char* extra_end = nullptr;
  for (_aarch64_ctx* record = nullptr; (record = reinterpret_cast<_aarch64_ctx*>(at))->magic != 0; at += record->size) {
    if (record->magic != EXTRA_MAGIC) continue;
    auto& extra = *reinterpret_cast<extra_context*>(record);
    visit(extra);
    extra_end = reinterpret_cast<char*>(extra.datap) + extra.size;
  }
  return extra_end != nullptr ? extra_end : at + kLastRecordBytes;
}

void go_back(mcontext_t& registers, long distance) {
  registers.pc = *reinterpret_cast<const uint64_t*>(registers.sp) - distance;
  registers.sp += kPushed;
}

}  // namespace

bool find_gate(const void*) { return true; }

// A guarded control stack would refuse the return to a frame that has been moved.
bool suits_processor(unsigned long) {
  register uint64_t is_off asm("x16") = 1;
  asm volatile("hint 40" : "+r"(is_off));  // chkfeat
  return is_off != 0;
}

bool catch_on_thread(Code, const std::atomic<bool>&) { return true; }
bool release_thread() { return false; }

Cause Frame::find_cause(const siginfo_t& information) const {
  if (information.si_code != TRAP_BRKPT) return Cause::program;
  if (instruction() == sea_pass_on + kCallBytes) return go_back(context_->uc_mcontext, 0), Cause::settled;
  const uint32_t word = *reinterpret_cast<const uint32_t*>(instruction());
  if (word == kSystemCall) return Cause::settled;  // another thread has just released the code
  if (word != kBreakpoint) return Cause::program;
  context_->uc_mcontext.pc += kCallBytes;
  return Cause::call;
}

long Frame::number() const { return static_cast<int>(context_->uc_mcontext.regs[8]); }
Words Frame::arguments() const {
  Words word;
  for (size_t index = 0; index < word.size(); ++index)
    word[index].value = static_cast<long>(context_->uc_mcontext.regs[index]);
  return word;
}
const char* Frame::instruction() const { return reinterpret_cast<const char*>(context_->uc_mcontext.pc); }
char* Frame::stack() const { return reinterpret_cast<char*>(context_->uc_mcontext.sp); }
Frame Frame::handled() const { return Frame{stack() + sizeof(siginfo_t)}; }
void Frame::set_stack(const char* stack) const { context_->uc_mcontext.sp = sys::word(stack); }
void Frame::finish(long result) const { context_->uc_mcontext.regs[0] = result; }
void Frame::retry() const { context_->uc_mcontext.pc -= kCallBytes; }

char* Frame::start() const { return reinterpret_cast<char*>(context_) - sizeof(siginfo_t); }
char* Frame::end() const {
  return for_each_record(*context_, [](extra_context&) {});
}

// The kernel leaves 16 bytes between the stack pointer and this frame, for a record that only unwinders read. The lower
// half of them takes the address: Go keeps its frame pointer in the upper.
void Frame::pass_on() const {
  mcontext_t& registers = context_->uc_mcontext;
  registers.sp -= kPushed;
  *reinterpret_cast<uint64_t*>(registers.sp) = registers.pc;
  registers.pc = sys::word(sea_pass_on);
}

void Frame::pass_on_return() const { context_->uc_mcontext.pc = sys::word(sea_return_from_signal); }

void Frame::hide_gate() const {
  if (instruction() == sea_pass_on) return go_back(context_->uc_mcontext, kCallBytes);
  if (instruction() == sea_pass_on + kCallBytes) go_back(context_->uc_mcontext, 0);
}

Frame Frame::copy_below(char* top) const {
  const size_t size = end() - start();
  char* place = top - size - reinterpret_cast<uintptr_t>(top - size) % 16;
  std::memmove(place, start(), size);
  const Frame copy{place + sizeof(siginfo_t)};
  for_each_record(*copy.context_, [&](extra_context& extra) { extra.datap += place - start(); });
  return copy;
}

long Frame::start_child(const Words& word) const {
  return sea_start_child(word[0], start(), word[2], word[3], word[4]);
}

void Frame::resume() const {
  asm volatile("mov sp, %0; b sea_return_from_signal" ::"r"(start()) : "memory");
  __builtin_unreachable();
}

}  // namespace sea::trap
