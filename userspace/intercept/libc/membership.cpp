#include "intercept/libc/membership.h"

#include <unistd.h>

#include "intercept/libc/environment.h"
#include "intercept/libc/listings.h"
#include "table/unserved.h"
#include "view/borrowed_descriptor.h"
#include "view/migration/descriptor_swap.h"
#include "view/pass_through.h"
#include "view/resolve/container.h"

namespace sea::preload {
namespace {

enum class Membership : uint8_t { unknown, joining, member, outsider };

constinit view::Table table;
constinit std::atomic<Membership> membership{Membership::unknown};

// After the table has refused this process. Any error but these means that the run is over, on another node, or another
// user's.
[[gnu::cold]] bool attach_in_want(const char* directory, int error) {
  if (error != -EMFILE && error != -ENFILE && error != -ENOMEM && error != -EAGAIN && error != -EPROTONOSUPPORT)
    return false;
  bool is_harmless = false;
  const auto try_again = [&] {
    error = table.attach(directory);
    is_harmless = error != 0 && view::works_on_base(directory);
  };
  error == -EMFILE ? view::with_borrowed_descriptor(try_again) : try_again();
  if (error != 0 && !is_harmless) view::note_unserved(directory, error);
  return error == 0;
}

bool attach(const char* directory) {
  const int error = table.attach(directory);
  return error == 0 || attach_in_want(directory, error);
}

bool has_one_thread() {
  struct stat threads {};
  return sys::stat(AT_FDCWD, "/proc/self/task", threads) == 0 && threads.st_nlink == 3;
}

// Runs in the constructor, or in a wrapper that another library's constructor calls first.
[[gnu::noinline]] Membership join() {
  if (environ == nullptr) return Membership::unknown;  // libc has not started yet
  const SignalsHeld signals;
  Membership state = Membership::unknown;
  if (!membership.compare_exchange_strong(state, Membership::joining)) {
    while ((state = membership) == Membership::joining) sys::sleep(kMillisecond / 10);
    return state;
  }
  const char* directory = find_variable(environ, view::kRunVariable);
  const char* engine = find_variable(environ, view::kEngineVariable);
  const bool joined = directory != nullptr && attach(directory) &&
                      view::find_container(table, engine, engine != nullptr && is_preloaded());
  return membership = joined ? Membership::member : Membership::outsider;
}

}  // namespace

view::Table* current_run() {
  Membership state = membership.load(std::memory_order_acquire);  // pairs with the store that ends join()
  if (state < Membership::member) state = join();
  return state == Membership::member ? &table : nullptr;
}

bool in_run() { return current_run() != nullptr; }

bool has_joined() { return membership == Membership::member; }

void leave_run(std::string_view reason) {
  if (!in_run()) return;
  view::begin_pass_through(table, reason);
  if (view::owns_process_state()) membership = Membership::outsider;
}

void fit_address_space(uint64_t limit) {
  constexpr uint64_t kLeastLimit = 256 << 20;
  constexpr uint64_t kTablesInLimit = 8;  // its mappings triple when it next grows
  // A mount directory exists only in the view.
  if (!in_run() || limit >= std::max(kLeastLimit, kTablesInLimit * table.mapped_bytes()) || has_mount()) return;
  leave_run("a process with a low `ulimit -v`");
  if (!in_run() && has_one_thread() && !has_open_streams()) table.detach();
}

// For `sea` itself, when it is started inside a run with an empty environment.
SEA_EXPORT const char* sea_run_directory() {
  if (!in_run()) return nullptr;
  const char* name = find_variable(environ, view::kRunVariable);
  return name != nullptr ? name : table.directory().data();
}

}  // namespace sea::preload
