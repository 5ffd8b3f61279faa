#include "intercept/libc/environment.h"

#include "intercept/libc/membership.h"
#include "view/resolve/container.h"

namespace sea::preload {
namespace {

// The library comes last, so that other preload libraries see the job's own paths.
constexpr Variables kVariables{view::kRunVariable, "SEA_RUN_ADDED", false, view::kOriginalLibrary};

}  // namespace

[[gnu::hot]] long with_run_variables(char* const* environment, FunctionRef<long(char* const*)> use) {
  const view::Table& table = *current_run();
  const char* run = find_variable(environment, view::kRunVariable);
  const view::TierPath name = table.name_for_children();
  const bool other_run = run != nullptr && run[0] != '\0' && name.view() != run && table.directory() != run;
  if (other_run || (table.state().phase == view::Phase::over && !view::has_mount(table))) return use(environment);
  const view::Bytes library =
      view::own_container() != nullptr ? table.settings().portable_library : table.settings().library;
  return with_variables(kVariables, name.view(), table[library], environment, use);
}

[[gnu::hot]] void hide_added_variables() { hide_variables(kVariables); }

void hide_library() {
  hide_added_variables();
  stop_preloading("libsea.so");
}

}  // namespace sea::preload
