// swapcontext makes a system call for each switch, so it only enters a new stack, and _longjmp does the rest.
#include "fiber.h"

#include <link.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdlib>
#include <vector>

namespace sea::simulation {
namespace {

constexpr size_t kStackBytes = 512 << 10;
constexpr size_t kGuardBytes = 64 << 10;

// The program's own thread-local variables, which include the view's, and what a new thread finds in them.
struct ThreadLocals {
  char* block = nullptr;
  std::string initial;
};

ThreadLocals find_thread_locals() {
  ThreadLocals found;
  const auto look = [](dl_phdr_info* program, size_t, void* result) {
    for (size_t index = 0; index < program->dlpi_phnum; ++index) {
      const auto& segment = program->dlpi_phdr[index];
      if (segment.p_type != PT_TLS) continue;
      std::string initial{reinterpret_cast<const char*>(program->dlpi_addr + segment.p_vaddr), segment.p_filesz};
      initial.resize(segment.p_memsz);
      *static_cast<ThreadLocals*>(result) = {static_cast<char*>(program->dlpi_tls_data), initial};
    }
    return 1;  // the program comes first, and the libraries' variables stay shared
  };
  dl_iterate_phdr(look, &found);
  return found;
}

const ThreadLocals thread_locals = find_thread_locals();
std::vector<Fiber*> spare_fibers;
Fiber* newest_fiber = nullptr;

}  // namespace

void Fiber::Recycle::operator()(Fiber* fiber) const { spare_fibers.push_back(fiber); }

Fiber::Fiber() {
  void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (stack == MAP_FAILED || mprotect(stack, kGuardBytes, PROT_NONE) != 0) std::abort();
  ucontext_t context{};
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack, .ss_size = kStackBytes};
  makecontext(&context, enter, 0);
  newest_fiber = this;
  if (_setjmp(caller_) == 0) setcontext(&context);
}

void Fiber::enter() {
  Fiber* volatile self = newest_fiber;
  if (_setjmp(self->start_) == 0) _longjmp(self->caller_, 1);
  self->work_();
  std::abort();
}

Fiber::Pointer Fiber::make(std::function<void()> work) {
  if (spare_fibers.empty()) spare_fibers.push_back(new Fiber);
  Pointer fiber{spare_fibers.back()};
  spare_fibers.pop_back();
  fiber->work_ = std::move(work);
  fiber->thread_locals_ = thread_locals.initial;
  fiber->started_ = false;
  return fiber;
}

void Fiber::resume() {
  thread_locals_.copy(thread_locals.block, thread_locals_.size());
  if (_setjmp(caller_) == 0) {
    if (started_) _longjmp(suspended_, 1);
    started_ = true;
    _longjmp(start_, 1);
  }
  thread_locals_.assign(thread_locals.block, thread_locals_.size());
}

void Fiber::suspend() {
  if (_setjmp(suspended_) == 0) _longjmp(caller_, 1);
}

}  // namespace sea::simulation
