#include "intercept/libc/membership.h"

#include <unistd.h>

#include "intercept/libc/environment.h"
#include "intercept/libc/streams.h"
#include "intercept/programs/loaded_code.h"
#include "view/migration/descriptor_swap.h"
#include "view/pass_through.h"
#include "view/resolve/container.h"

namespace sea::preload {
namespace {

enum class Membership : uint8_t { unknown, joining, member, outsider };

constinit view::Table table;
constinit std::atomic<Membership> membership{Membership::unknown};

// Runs in the constructor, or in a wrapper that another library's constructor calls first.
[[gnu::noinline, gnu::hot]] Membership join() {
  if (environ == nullptr) return Membership::unknown;  // libc has not started yet
  const SignalsHeld signals;
  Membership state = Membership::unknown;
  if (!membership.compare_exchange_strong(state, Membership::joining)) {
    while ((state = membership) == Membership::joining) sys::sleep(kMillisecond / 10);
    return state;
  }
  // The run may be over, or on another node.
  const char* directory = find_variable(environ, view::kRunVariable);
  const bool joined = directory != nullptr && table.attach(directory) == 0 &&
                      view::find_container(table, find_variable(environ, view::kEngineVariable));
  return membership = joined ? Membership::member : Membership::outsider;
}

// Taking a function's address has the loader bind it at start-up. Otherwise each child of a shell would, on its way to
// exec.
[[gnu::used, gnu::retain]] void bind_string_functions(std::array<const void*, 6>& out) {
  out = {reinterpret_cast<void*>(strlen),
         reinterpret_cast<void*>(strncmp),
         reinterpret_cast<void*>(memcmp),
         reinterpret_cast<void*>(memcpy),
         reinterpret_cast<void*>(memmove),
         reinterpret_cast<void*>(static_cast<const void* (*)(const void*, int, size_t)>(memchr))};
}

[[gnu::constructor, gnu::hot]] void start() {
  if (current_run() == nullptr) return;
  const int saved = errno;
  hide_added_variables();

  watch_stdio();
  view::catch_up(table);
  view::review_loaded_code(table);

  errno = saved;
}

}  // namespace

[[gnu::hot]] view::Table* current_run() {
  Membership state = membership.load(std::memory_order_acquire);  // pairs with the store that ends join()
  if (state < Membership::member) state = join();
  return state == Membership::member ? &table : nullptr;
}

bool in_run() { return current_run() != nullptr; }

void leave_run(std::string_view reason) {
  if (!in_run()) return;
  view::begin_pass_through(table, reason);
  if (view::owns_process_state()) membership = Membership::outsider;
}

Handled route(At path, view::Follow follow, FunctionRef<view::Result(view::Location&)> managed,
              FunctionRef<Handled(At)> outside) {
  view::Table* run = current_run();
  if (run == nullptr) return std::nullopt;
  note_clock_use();
  bool passed_on = false;
  const long result = view::with_location(*run, path, follow, [&](view::Location& at) -> view::Result {
    if (at.managed) return managed(at);
    const Handled handled = at.kernel_agrees ? std::nullopt : outside(at.for_kernel());
    passed_on = !handled;
    return handled ? *handled : 0;
  });
  return passed_on ? std::nullopt : Handled{result};
}

// For `sea` itself, when it is started inside a run with an empty environment.
SEA_EXPORT const char* sea_run_directory() {
  if (!in_run()) return nullptr;
  const char* name = find_variable(environ, view::kRunVariable);
  return name != nullptr ? name : table.directory().data();
}

}  // namespace sea::preload
