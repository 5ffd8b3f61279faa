#include "intercept/libc/environment.h"

#include "intercept/libc/membership.h"
#include "view/resolve/container.h"

namespace sea::preload {
namespace {

constexpr std::string_view kLibraryName = "libsea.so";
// The library comes last, so that other preload libraries see the job's own paths.
constexpr Variables kVariables{view::kRunVariable, "SEA_RUN_ADDED", false, view::kOriginalLibrary};

}  // namespace

long with_run_variables(char* const* environment, FunctionRef<long(char* const*)> use) {
  const view::Table& table = *current_run();
  const char* run = find_variable(environment, view::kRunVariable);
  const view::TierPath name = table.name_for_children();
  const bool other_run = run != nullptr && run[0] != '\0' && name.view() != run && table.directory() != run;
  if (other_run || (table.state().phase == view::Phase::over && !view::has_mount(table))) return use(environment);
  return with_variables(kVariables, name.view(), view::library_for_children(table), environment, use);
}

void hide_added_variables() { hide_variables(kVariables); }

bool is_preloaded() { return is_preloading(kLibraryName); }

long without_library(char* const* environment, FunctionRef<long(char* const*)> use) {
  const char* run = find_variable(environment, view::kRunVariable);
  return with_variables({view::kRunVariable, kVariables.marker, false, kLibraryName}, run != nullptr ? run : "", "",
                        environment, [&](char* const* rest) {
                          const char* trace = find_variable(rest, "SEA_TRACE");
                          return trace == nullptr
                                     ? use(rest)
                                     : with_variables({"SEA_TRACE", "SEA_TRACE_ADDED", true, kTracerLibrary}, trace, "",
                                                      rest, use);
                        });
}

void hide_library() {
  hide_added_variables();
  stop_preloading(kLibraryName);
}

}  // namespace sea::preload
