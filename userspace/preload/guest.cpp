#include "preload/guest.h"

#include <pthread.h>
#include <unistd.h>

#include "preload/environment.h"
#include "preload/streams.h"
#include "view/loaded_code.h"
#include "view/relocation.h"
#include "view/visitors.h"

namespace sea::preload {
namespace {

enum class Membership : uint8_t { unknown, joining, member, outsider };

constinit view::Table table;
constinit std::atomic<Membership> membership{Membership::unknown};

// Runs in the constructor, or in a wrapper that another library's constructor calls first.
[[gnu::noinline]] Membership join() {
  if (environ == nullptr) return Membership::unknown;  // libc has not started yet
  const view::SignalsHeld signals;
  Membership state = Membership::unknown;
  if (!membership.compare_exchange_strong(state, Membership::joining)) {
    while ((state = membership) == Membership::joining) sys::sleep(kMillisecond / 10);
    return state;
  }
  // The run may be over, or on another node.
  const char* directory = find_variable(environ, view::kRunVariable);
  const bool joined = directory != nullptr && table.attach(directory) == 0;
  view::claim_process_state();
  return membership = joined ? Membership::member : Membership::outsider;
}

[[gnu::constructor]] void start() {
  if (current_run() == nullptr) return;
  const int saved = errno;
  hide_added_variables();
  pthread_atfork(nullptr, nullptr, view::claim_process_state);
  watch_stdio();
  view::catch_up(table);
  view::review_loaded_code(table);
  next<"write", ssize_t(int, const void*, size_t)>();  // signal handlers call it, and may not call dlsym
  errno = saved;
}

}  // namespace

view::Table* current_run() {
  Membership state = membership.load(std::memory_order_acquire);  // pairs with the store that ends join()
  if (state < Membership::member) state = join();
  return state == Membership::member ? &table : nullptr;
}

bool in_run() { return current_run() != nullptr; }

void leave_run(std::string_view reason) {
  if (!in_run()) return;
  view::step_aside(table, reason);
  if (view::owns_process_state()) membership = Membership::outsider;
}

long route(At path, view::Follow follow, FunctionRef<long(view::Location&)> managed, FunctionRef<long(At)> outside) {
  view::Table* run = current_run();
  if (run == nullptr) return kNotOurs;
  return view::with_location(*run, path, follow, [&](view::Location& at) {
    return at.managed ? managed(at) : at.kernel_agrees ? kNotOurs : outside(at.for_kernel());
  });
}

// For `sea` itself, when it is started inside a run with an empty environment.
SEA_EXPORT const char* sea_run_directory() {
  if (!in_run()) return nullptr;
  const char* name = find_variable(environ, view::kRunVariable);
  return name != nullptr ? name : table.directory().data();
}

}  // namespace sea::preload
